"""Debounces answers, so that a relay does not chatter. Plain Python, shared with the host.

Call a smoother with each answer, and act on what it returns. The first answer passes at once.
"""

from .core.values import check_range


class Hold:
    """Keeps its answer until another has come `count` times in a row."""

    retained_names = "_answer", "_candidate", "_run_length"  # across a deep sleep

    def __init__(self, count: int):
        check_range("hold", count, 1, 1_000_000)
        self._count, self._run_length = count, 0
        self._answer: object = None
        self._candidate: object = None

    def __call__(self, answer: object) -> object:
        is_repeat = answer == self._candidate
        self._run_length = min(self._run_length + 1, self._count) if is_repeat else 1
        self._candidate = answer
        if self._run_length == self._count or self._answer is None:
            self._answer = answer
        return self._answer


class Vote:
    """Keeps its answer until another makes up two thirds of the last `count`.

    A simple majority would still switch constantly where two answers are equally likely.
    """

    retained_names = "_answer", "_votes", "_write_index"  # across a deep sleep

    def __init__(self, count: int):
        check_range("vote", count, 1, 1000)
        self._votes: list[object] = [None] * count  # a ring buffer
        self._write_index = 0
        self._answer: object = None

    def __call__(self, answer: object) -> object:
        votes = self._votes
        votes[self._write_index] = answer
        self._write_index = (self._write_index + 1) % len(votes)
        if answer != self._answer and (
            self._answer is None or 3 * votes.count(answer) >= 2 * len(votes)
        ):
            self._answer = answer
        return self._answer
