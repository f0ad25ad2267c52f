"""Teaching by button: which class an example has, and when to train and to write to flash."""

import os
from time import ticks_diff, ticks_ms

from ..core.ctrl_c import suppress_ctrl_c
from ..core.formats import SEVERAL_BUTTONS
from ..core.protocols import Faults, Input, Label, Pins, Readings, Rows, Task, Trainer
from ..core.viper import Any, const
from ..storage.atomic_save import exists

_TRAIN_DELAY_MS = const(250)  # idle time before training, so that quick presses are trained once
_SAVE_DELAY_MS = const(1000)  # idle time before saving
_MAX_RETRY_DELAY_MS = const(600_000)
_CHORD_MS = const(500)  # a second button within this time makes a chord, and cancels the batch
_FORGET_MS = const(3000)  # a chord that lasts this long clears all examples
_RELEASE_TIMEOUT_MS = const(1000)  # for the remaining button, in the states that await its release
_MIN_CAPACITY = const(5)  # examples a class, below which novelty detection is unreliable

# The states of a press
_SINGLE = const(0)  # one button, which teaches its class
_OVERLAP = const(1)  # a second has joined late, so the first may be stuck
_CHORD = const(2)
_CHORD_ENDING = const(3)  # one button of a chord is up
_FORGET_PENDING = const(4)  # the same, after a chord of _FORGET_MS


class TeachingButtons:
    """A state machine over the teaching buttons of `pins`, which drives `trainer`.

    The examples of one press form a batch. `label` is the class of the button that is down, or
    None. `source` calls `begin_example` when an example starts and `add_example` when it ends, so
    the example keeps its `pending_label` whatever is pressed meanwhile. Errors go to `faults`.
    """

    retained_names = ("_stuck_mask",)  # across a deep sleep, so that the waking press counts

    def __init__(self, pins: Pins, trainer: Any, faults: Faults, source: Input):
        self._pins, self._faults, self._source = pins, faults, source
        self.trainer: Trainer = trainer
        self._stuck_mask = -1  # a press counts only once its button has been seen up
        self._down_mask = self._first_mask = 0
        self._state = _SINGLE
        self._changed_ms = ticks_ms()
        self._retry_delay_ms = self.model_version = 0
        self.label: Label | None = None
        self.pending_label: Any = None
        self._batch_id = self._pending_batch_id = 0
        self._taught_batch_id = -1
        self.poll = self.poll  # an instance attribute is found faster

    def poll(self, readings: "Readings | None"):
        """Call at every step, with its `readings`, or with None while there are none."""
        down_mask, self.label = self._pins.read_button_mask(), None
        if down_mask is not None and (
            down_mask or self._down_mask or self._stuck_mask or self.trainer.is_unsaved
        ):
            self._update(down_mask, readings)

    def begin_example(self):
        """Assign the example that starts now to the present press, or to none."""
        self.pending_label, self._pending_batch_id = self.label, self._batch_id

    def add_example(self, example: "Readings | Rows"):
        """Teach `example` with the pending label."""
        trainer, label, self.pending_label = self.trainer, self.pending_label, None
        trainer.teach(example, label, not self.is_batch_empty())
        self._taught_batch_id = self._pending_batch_id
        if trainer.store.capacity < _MIN_CAPACITY:
            message = "only %d examples a class fit: use fewer classes" % trainer.store.capacity
            self._faults.report("capacity", message)

    def is_batch_empty(self) -> bool:
        """Whether the pending example would be the first of its batch."""
        return self._taught_batch_id != self._pending_batch_id

    def get_unchanged_ms(self) -> int:
        """Return the time since a button was last pressed or released."""
        return ticks_diff(ticks_ms(), self._changed_ms)

    def is_teaching(self) -> bool:
        """Whether a batch is in progress, or awaits its first attempt to save."""
        return self.trainer.is_unsaved and "save" not in self._faults.active

    def is_active(self) -> bool:
        """Whether a button that is not stuck is down or bouncing, or `is_teaching`."""
        mask = self._pins.read_button_mask()
        is_down = mask is None or bool(mask & ~self._stuck_mask or self._down_mask)
        return is_down or self.is_teaching()

    def is_training_due(self) -> bool:
        """Whether idle time should go to `poll`, which then trains."""
        return self.trainer.is_stale and not self._down_mask and self.is_teaching()

    def save_now(self, feed_watchdog: Task):
        """Train and save without the usual delays, calling `feed_watchdog` between slices."""
        trainer = self.trainer
        while self.is_teaching():
            feed_watchdog()
            self._run_guarded(trainer.practise if trainer.is_stale else trainer.save)

    def close(self):
        """Save all batches but one whose button is still down."""
        if self._down_mask & self._first_mask & (self._pins.read_button_mask() or 0):
            self._discard_batch()
        self._run_guarded(self.trainer.save)
        if self.trainer.is_unsaved:  # the host looks for this name before it resets the board
            __import__("__main__")._unsaved_lessons = self.trainer, self._faults.active["save"]

    def _update(self, down_mask: int, readings: "Readings | None"):
        if self._stuck_mask & ~down_mask:
            self._set_stuck(self._stuck_mask & down_mask)
        down_mask &= ~self._stuck_mask
        if down_mask != self._down_mask:
            self._change_state(down_mask, self.get_unchanged_ms())
            self._down_mask, self._changed_ms = down_mask, ticks_ms()
        state, elapsed_ms = self._state, self.get_unchanged_ms()
        is_hold = state in (_SINGLE, _CHORD)
        if not down_mask:
            self._train_when_idle(elapsed_ms)
        elif elapsed_ms > (self._source.max_press_ms if is_hold else _RELEASE_TIMEOUT_MS):
            self._discard_batch()
            self._set_stuck(
                self._stuck_mask | (self._first_mask if state == _OVERLAP else down_mask)
            )
            self._down_mask, self._changed_ms = 0, ticks_ms()
        elif state == _SINGLE and readings is not None:
            self.label = self.trainer.config.labels[self._pins.get_button_index(down_mask)]
            self._source.capture_readings(readings)

    def _change_state(self, down_mask: int, elapsed_ms: int):
        state, button_index = self._state, self._pins.get_button_index(down_mask)
        if state == _CHORD and self._down_mask and button_index != SEVERAL_BUTTONS:
            state = _FORGET_PENDING if elapsed_ms >= _FORGET_MS else _CHORD_ENDING
        if not down_mask:
            if state == _FORGET_PENDING:
                self._run_guarded(self._forget_examples)
        elif not self._down_mask or (state <= _OVERLAP and not down_mask & self._first_mask):
            self._first_mask, self._retry_delay_ms = down_mask, 0
            self._batch_id += 1
            state = _SINGLE if button_index >= 0 else _CHORD
        elif state == _SINGLE and elapsed_ms < _CHORD_MS:
            self._discard_batch()
            state = _CHORD
        elif state == _SINGLE:
            state = _OVERLAP
        self._state = state

    def _train_when_idle(self, idle_ms: int):
        trainer = self.trainer
        if not trainer.is_unsaved or self.pending_label is not None:
            return
        if idle_ms < _TRAIN_DELAY_MS + self._retry_delay_ms:
            if not self._retry_delay_ms:  # the delay hides the time that importing takes
                self._run_guarded(trainer.load_training_code)
        elif trainer.is_stale:
            self._run_guarded(trainer.practise)
        elif idle_ms >= _SAVE_DELAY_MS:
            self._run_guarded(trainer.save)

    def _run_guarded(self, task: Task):
        """Run `task`. A full disk or heap stops no predictions: it is retried with back-off."""
        was_stale = self.trainer.is_stale
        try:
            task()
        except (OSError, MemoryError) as error:
            self._faults.report("save", error)
            self._changed_ms = ticks_ms()
            delay_ms = max(2 * self._retry_delay_ms, _SAVE_DELAY_MS)
            self._retry_delay_ms = min(delay_ms, _MAX_RETRY_DELAY_MS)
        self.model_version += was_stale and not self.trainer.is_stale
        if not self.trainer.is_unsaved:
            self._faults.clear("save")

    def _discard_batch(self):
        if self._taught_batch_id == self._batch_id:
            self.trainer.undo()
        self._batch_id += 1
        self.pending_label = None

    def _set_stuck(self, stuck_mask: int):
        self._stuck_mask = stuck_mask
        names = [str(name) for bit, name in enumerate(self._pins.teach) if stuck_mask >> bit & 1]
        if names:
            self._faults.report("buttons", "stuck down: " + ", ".join(names))
        else:
            self._faults.clear("buttons")

    def _forget_examples(self):
        """Back up the taught model first. If that fails, nothing is cleared."""
        trainer = self.trainer
        trainer.save()
        if trainer.path and any(trainer.store.counts()) and exists(trainer.path):
            _back_up_file(trainer.path)
        trainer.forget()


@suppress_ctrl_c
def _back_up_file(path: str):
    from ..storage.backups import plan_backup

    backup_path, expired_paths = plan_backup(path, os.listdir(path[: path.rfind("/") + 1] or "."))
    os.rename(path, backup_path)
    for expired_path in expired_paths:
        os.remove(expired_path)
