"""Opens a board for use: backs up unsaved examples, updates its package and tests its kernels."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from .boards import Board, open_board
from .boards.connection import Connection
from .boards.repl import RawRepl
from .boards.rpc import rpc_train
from .boards.unsaved_examples import UnsavedExamples, stop_program
from .cache import get_cache_directory
from .crosscheck.selftest import run_self_test
from .errors import BoardError, PinceptronError
from .files import find_unused_path


def connect(board: Board | str | None = None, **options: Any) -> Connection:
    """Connect to `board`, install the modules that it lacks, and test its kernels.

    `board` is an open board or a name; the default is the only attached board. `options` are those
    of `Connection`. Closing the connection closes the board.
    """
    with ExitStack() as on_failure:
        opened = on_failure.enter_context(board if isinstance(board, Board) else open_board(board))
        on_failure.callback(RawRepl(opened).resume_program)
        connection = _open_connection(opened, **options)
        on_failure.pop_all()
        return connection


@contextmanager
def ensure_connection(
    board: Connection | Board | str | None, **options: Any
) -> Iterator[Connection]:
    """Yield `board` if it is a connection, and otherwise connect to it with `options`.

    Only what is opened here is closed on exit.
    """
    if isinstance(board, Connection):
        yield board
        return
    with _control_board(board) as opened:
        yield _open_connection(opened, **options)


@contextmanager
def open_repl(board: Connection | Board | str | None) -> Iterator[RawRepl]:
    """Yield the raw REPL of `board`, after a soft reset unless it is a connection.

    Nothing is installed. Unsaved examples cause `abort_on_unsaved`. Only a board that is opened
    here is closed on exit.
    """
    if isinstance(board, Connection):
        yield board.repl
        return
    with _control_board(board) as opened:
        repl = RawRepl(opened)
        stop_program(repl, abort_on_unsaved)
        yield repl


def back_up_examples(examples: UnsavedExamples) -> Path:
    """Save `examples` as a model in the cache directory, and return its path."""
    from .model import Model

    path = find_unused_path(get_cache_directory() / "unsaved" / "examples.model")
    path.parent.mkdir(exist_ok=True)
    Model.from_bytes(examples.model_data).save(path)
    return path


def abort_on_unsaved(examples: UnsavedExamples) -> None:
    """Back up `examples` and raise BoardError, so that the user knows that the board lost them."""
    path = back_up_examples(examples)
    raise BoardError(
        f"The board could not save its latest examples ({examples.error}), so they were copied to "
        f"{path}. Run the command again to continue. To put them back, free some of the "
        "board's flash and deploy that model with --teach."
    )


@contextmanager
def _control_board(board: Board | str | None) -> Iterator[Board]:
    """Open `board` if it is a name, and restart its program on exit."""
    with ExitStack() as stack:
        opened = board if isinstance(board, Board) else stack.enter_context(open_board(board))
        stack.callback(RawRepl(opened).resume_program)
        yield opened


def _open_connection(board: Board, **options: Any) -> Connection:
    options.setdefault("on_unsaved", abort_on_unsaved)
    connection = Connection(board, **options)
    try:
        run_self_test(connection)
    except PinceptronError:
        # A file can be corrupt although the version stamp is current.
        connection.repair_package()
        if not (connection.installed_files or connection.is_optimized):
            raise
        _retest_with_fallback(connection)
    connection.call(rpc_train.release_network)
    return connection


def _retest_with_fallback(connection: Connection) -> None:
    """Repeat the self-test and, if generated kernels fail it again, try viper's."""
    try:
        run_self_test(connection)
    except PinceptronError:
        if not connection.is_optimized:
            raise
        connection.install_fallback()
        run_self_test(connection)
        connection.report(
            "The optimized kernels failed their self-test, so the board now has slower ones, "
            "which passed. Please report this. `pinceptron flash` tries the optimized ones again."
        )
