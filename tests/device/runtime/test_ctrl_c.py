"""Ctrl-C at any time during a write corrupts no file, though a Pico raises it inside littlefs."""

from functools import partial

import numpy as np
import pytest

from pinceptron import Model
from pinceptron.boards.connection import Connection
from pinceptron.pins import deploy
from support.on_board import PRELUDE
from support.power_loss import create_filler, read_flash_files

DELAY_COUNT = 16
SAVE_MODEL = f"""{PRELUDE}model = Perceptron(1500)
def save(): model.save('written')
"""
SAVE_SAMPLES = f"""{PRELUDE}from pinceptron_device.controller import Controller
from pinceptron_device.uncertainty_sampler import UncertaintySampler
from pinceptron_device.pins import Pins
controller = Controller(Pins(['adc26'], [15]), Logistic(1))
sampler = UncertaintySampler(controller, 'written', 400)
sampler.on_step(controller.step())
save = sampler.close
"""


@pytest.fixture
def connection(pico):
    assert pico.preload({"filler": create_filler(pico.flash)})
    return Connection(pico)


def get_other_files(pico):
    return {
        path: data for path, data in read_flash_files(pico.flash).items() if "written" not in path
    }


@pytest.mark.parametrize(
    "program", [SAVE_MODEL, SAVE_SAMPLES], ids=["model", "uncertainty sampler"]
)
def test_an_interrupted_save_corrupts_no_other_file(connection, program):
    pico, repl, before = connection.board, connection.repl, get_other_files(connection.board)

    def start_saving():
        repl.soft_reset()  # littlefs looks for free blocks at its first write
        repl.run(program)
        repl.start("try:save()\nfinally:save()")
        return pico.get_time_s()

    start_s, output = start_saving(), b""
    while b"\x04>" not in output:
        output += pico.read(1)
    for delay_s in np.linspace(0, (pico.get_time_s() - start_s) * 0.7, DELAY_COUNT):
        start_saving()
        pico.wait(delay_s)
        pico.write(b"\x03")
        pico.wait(1)
        assert get_other_files(pico) == before


def test_an_interrupted_write_from_the_host_corrupts_no_other_file(connection):
    pico, before, write = (
        connection.board,
        get_other_files(connection.board),
        connection.board.write,
    )

    def write_and_interrupt(delay_s, data):
        write(data)
        if data.endswith(b"\n") and len(data) < 240:  # the last line of a command
            pico.write = write
            pico.wait(delay_s)
            write(b"\x03")

    for delay_s in np.linspace(0.01, 0.2, DELAY_COUNT):
        connection.repl.soft_reset()
        connection.repl.run("pass")
        pico.write = partial(write_and_interrupt, delay_s)
        connection.files.write("written", bytes(4000))  # which is retried
        assert get_other_files(pico) == before
    assert read_flash_files(pico.flash)["written"] == bytes(4000)


def test_ctrl_c_during_the_trainers_save_stops_the_board_afterwards(pico):
    deploy(None, Connection(pico), inputs="adc26", teach="10,11", outputs=15)
    pico.power_cycle()
    pico.wait(3)
    pico.mcu.gpio[10].set_input_value(False)
    pico.wait(0.2)
    pico.mcu.gpio[10].release_input()
    flash, deadline = pico.flash, pico.get_time_s() + 3
    while pico.flash == flash and pico.get_time_s() < deadline:
        pico.wait(0.005)
    pico.write(b"\x03")
    pico.wait(1)
    assert b"in poll\r\nKeyboardInterrupt" in pico.read(0.01)
    files = read_flash_files(pico.flash)
    assert b"EXMP" in Model.from_bytes(files["pinceptron/taught-1.model"]).sections
