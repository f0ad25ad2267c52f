"""Tests that use only pins. docs/hardware-tests.md says how to run these on a physical board."""

import numpy as np
import pytest

from pinceptron import read_table, train
from pinceptron.model import Model
from support.paths import EXAMPLES

pytestmark = pytest.mark.pinceptron_boards("unix")
on_both = pytest.mark.pinceptron_boards("unix", "pico-emulator")

INPUT_PAIRS = [(0, 0), (1, 1), (0, 1), (1, 0)]
SAVE_DELAY_S = 1.6


def set_analog_inputs(board, first, second):
    board.set_analog(26, first)
    board.set_analog(27, second)


@on_both
def test_a_trained_and_gate_drives_its_output(board, tmp_path):
    (tmp_path / "and.csv").write_text("pin2,pin3,label\n0,0,0\n0,1,0\n1,0,0\n1,1,1\n")
    gate = train(read_table(tmp_path / "and.csv"), board.connect()).model
    board.set(2, 1)
    board.set(3, 1)
    board.deploy(gate, outputs=15, wait_s=0)
    board.expect(15, 1, within_s=0.7 if board.name == "pico-emulator" else 5)
    for first, second in INPUT_PAIRS:
        board.set(2, first)
        board.set(3, second)
        board.wait(0.0002 if board.name == "pico-emulator" else 0.2)
        assert board.level(15) == first & second
    assert board.pull().model.checksum == gate.checksum


@on_both
def test_three_classes_taught_in_turn_survive_a_power_cut(board):
    centres = np.array([(0.2, 0.3), (0.5, 0.7), (0.8, 0.3)])
    random = np.random.default_rng(0)
    set_analog_inputs(board, 0, 0)
    board.deploy(inputs="adc26,adc27", teach="10,11,12", outputs="13,14,15")
    for class_index, centre in enumerate(centres):
        set_analog_inputs(board, *centre)
        board.set(10 + class_index, 0)
        board.wait(0.04)
        for _ in range(20):
            set_analog_inputs(board, *random.normal(centre, 0.04))
            board.wait(0.05)
        board.set(10 + class_index, None)
        board.wait(0.1)
    board.wait(SAVE_DELAY_S)
    board.power_cycle(wait_s=0)
    board.expect(15, 1)

    correct_count = 0
    for class_index in [0, 1, 2] * 7:
        set_analog_inputs(board, *random.normal(centres[class_index], 0.04))
        board.wait(0.015 if board.name == "pico-emulator" else 0.1)
        correct_count += [board.level(pin) for pin in (13, 14, 15)] == [
            class_index == n for n in range(3)
        ]
    assert correct_count / 21 >= 0.95


def test_a_regression_sets_a_duty(board):
    model = Model.create("adaline", ["pin2"], regress=True, weights=[2, 4])
    board.deploy(model, outputs="pwm15", span=(0, 8))
    for level, duty in (0, 0.25), (1, 0.75):
        board.set(2, level)
        board.wait(0.2)
        assert board.duty(15) == pytest.approx(duty, abs=0.05)


def test_the_logic_gate_learns_relearns_and_resets(board):
    def set_buttons(pair):
        for pin, pressed in zip((2, 3), pair, strict=True):
            board.set(pin, 0 if pressed else None)

    board.run(EXAMPLES / "logic_gate.py")
    for gate in (min, max):
        for pair in INPUT_PAIRS:
            set_buttons(pair)
            board.press(10 + gate(pair), seconds=0.15)
        board.wait(SAVE_DELAY_S)
        for pair in INPUT_PAIRS:
            set_buttons(pair)
            board.expect(15, gate(pair))
    board.press(10, 11, seconds=3.5)
    board.expect(15, 0)
    assert board.pull("gate.model").examples == []


def test_the_night_light_fades_in(board):
    board.run(EXAMPLES / "night_light.py")
    for button, light in (10, 0.8), (11, 0.2):
        board.set_analog(26, light)
        board.press(button, seconds=0.3)
    board.wait(SAVE_DELAY_S)
    duties = []
    for light in (0.8, 0.5, 0.2):
        board.set_analog(26, light)
        board.wait(0.25)
        duties.append(board.duty(15))
    assert duties[0] < 0.1 < duties[1] < 0.9 < duties[2]
    assert board.printed.endswith("It is night\n")


def test_the_colour_sorter_classifies_three_greys(board):
    greys = (0.1, 0.5, 0.9)
    board.run(EXAMPLES / "colour_sorter.py")
    for class_index, grey in enumerate(greys):
        board.set_analog(26, grey)
        board.press(10 + class_index, seconds=0.3)
    for class_index, grey in enumerate(greys):
        board.set_analog(26, grey)
        board.expect(13 + class_index, 1, within_s=5)
