"""Taught examples survive a stuck button, a power loss and a full disk."""

import pytest

from pinceptron.errors import InputError
from pinceptron.pins import Signals, watch

pytestmark = pytest.mark.pinceptron_boards("unix")

DAY, NIGHT = 10, 11
WIRING = {"inputs": "adc26", "teach": "10,11", "outputs": 15, "classes": "day,night"}


def teach_both_classes(board, seconds=0.2):
    for button, light in (DAY, 0.8), (NIGHT, 0.2):
        board.set_analog(26, light)
        board.press(button, seconds=seconds)
    board.expect(15, 1, within_s=5)


def pull_examples(board, source=None):
    return {(label, round(light / 65535, 1)) for (light,), label in board.pull(source).examples}


EXAMPLES = {("day", 0.8), ("night", 0.2)}


def test_buttons_down_at_power_on_are_ignored(board):
    board.deploy(**WIRING)
    teach_both_classes(board)
    board.wait(1.5)
    board.set(DAY, 0)
    board.set(NIGHT, 0)
    board.power_cycle(wait_s=4)
    assert next(watch(board.board)).faults == ["stuck down: button10, button11"]
    board.set_analog(26, 0.3)
    board.press(NIGHT, seconds=0)
    board.press(NIGHT, seconds=0.2)
    assert pull_examples(board) == EXAMPLES | {("night", 0.3)}


@pytest.mark.parametrize(("after_s", "added_examples"), [(0.2, set()), (0.8, {("night", 0.4)})])
def test_a_stuck_button_neither_adds_nor_clears_examples(board, after_s, added_examples):
    board.deploy(**WIRING)
    teach_both_classes(board)
    board.set_analog(26, 0.4)
    board.set(DAY, 0)
    board.wait(after_s)
    board.press(NIGHT, seconds=3.3)
    board.wait(1.2)
    board.set(DAY, None)
    board.wait(0.2)
    assert pull_examples(board) == EXAMPLES | added_examples


def test_a_batch_is_discarded_if_its_button_is_not_released(board):
    board.deploy(**WIRING)
    teach_both_classes(board)
    board.set_analog(26, 0.4)
    board.set(DAY, 0)
    board.wait(0.3)
    assert pull_examples(board) == EXAMPLES

    board.set(DAY, None)
    main = board.board.storage / "main.py"
    patch = "from pinceptron_device.row_input import RowInput\nRowInput.max_press_ms = 500\n"
    main.write_text(patch + main.read_text())
    board.power_cycle()
    board.press(DAY, seconds=1)
    assert pull_examples(board) == EXAMPLES


def test_overlapping_presses_teach_both_classes(board):
    board.deploy(**WIRING)
    board.set_analog(26, 0.8)
    board.set(DAY, 0)
    board.wait(0.8)
    board.set(NIGHT, 0)
    board.wait(0.2)
    board.set_analog(26, 0.2)
    board.press(DAY, seconds=0)
    board.press(NIGHT, seconds=0.2)
    assert pull_examples(board) == EXAMPLES


@pytest.mark.parametrize("window", [None, 20])
def test_cleared_examples_can_be_pulled_from_the_backup(board, window):
    board.deploy(**WIRING, signals=Signals(window))
    teach_both_classes(board, seconds=1 if window else 0.2)
    board.set_analog(26, 0.5)
    for _ in range(2):  # the second has nothing to back up
        board.set(DAY, 0)
        board.wait(0.1)
        board.press(DAY, NIGHT, seconds=3.3)
        board.expect(15, 0)
    cleared = board.pull()
    (backup_path,) = cleared.other_paths
    assert not cleared.examples and pull_examples(board, backup_path) >= EXAMPLES
    assert board.pull(backup_path).model.classes == ("day", "night")


@pytest.mark.parametrize("window", [None, 8])
def test_a_failed_save_is_retried_while_predictions_continue(board, window):
    board.deploy(**WIRING, signals=Signals(window))
    temp_path = board.board.storage / "pinceptron/taught-1.model.draft"
    temp_path.symlink_to("missing/directory")
    teach_both_classes(board, seconds=0.6)
    board.wait(1.5)
    assert "cannot save" in next(watch(board.board)).faults[0] and board.level(15)
    temp_path.unlink()
    next(status for status in watch(board.board, seconds=8) if not status.faults)
    board.power_cycle(wait_s=0)
    board.expect(15, 1)


def test_a_single_stuck_button_adds_no_example(board):
    board.set(DAY, 0)
    board.deploy(**WIRING)
    with pytest.raises(InputError, match="no model yet"):
        board.pull()
