"""Ctrl-C damages no file while the user's sensor or on_change code writes, yet interrupts it."""

import numpy as np
import pytest

from pinceptron import Model
from pinceptron.boards.connection import Connection
from pinceptron.boards.pico.board import EmulatedPico
from pinceptron.pins import deploy
from support.power_loss import create_filler, read_flash_files

ALWAYS_ON = Model.create("perceptron", 1, weights=[1, 1])
APPEND = """
 print('writing')
 with open('log', 'ab') as log: log.write(bytes(9000))
 print('written')
"""


def deploy_script(pico, directory, role, body):
    script = directory / "script.py"
    function = "on_change(answer)" if role == "on_change" else "read()"
    script.write_text(f"import time\ndef {function}:\n if not armed(): return 1{body}\n return 1\n")
    with script.open("a") as stream:
        stream.write("armed = __import__('machine').Pin(5, 0)\n")
    wiring = {"inputs": "pin2"} if role == "on_change" else {}
    deploy(ALWAYS_ON, Connection(pico), rate=20, **wiring, **{role: script})


def start_until_writing(flash):
    pico, output = EmulatedPico(flash=flash), b""
    pico.mcu.gpio[5].set_input_value(True)
    while b"writing" not in output:
        output += pico.read(1)
        assert pico.get_time_s() < 10, output
    return pico


def get_other_files(flash):
    return {path: data for path, data in read_flash_files(flash).items() if path != "log"}


@pytest.mark.parametrize("role", ["on_change", "sensor"])
def test_ctrl_c_during_an_append_damages_no_file(pico, tmp_path, role):
    log = create_filler(pico.flash)
    assert pico.preload({"log": log})
    deploy_script(pico, tmp_path, role, APPEND)
    flash = pico.flash
    for delay_s in np.linspace(0.005, 0.1, 5):
        pico = start_until_writing(flash)
        pico.wait(delay_s)
        pico.write(b"\x03")
        pico.wait(2)
        assert pico.read(0.01).endswith(b">>> ")
        assert get_other_files(pico.flash) == get_other_files(flash)
        assert read_flash_files(pico.flash)["log"].startswith(log)


@pytest.mark.parametrize("role", ["on_change", "sensor"])
@pytest.mark.parametrize("statement", ["pass", "open('log', 'a').write('x')"])
def test_the_host_interrupts_a_function_that_never_returns(pico, tmp_path, role, statement):
    deploy_script(pico, tmp_path, role, f"\n {statement}\n print('writing')\n time.sleep(9999)")
    pico = start_until_writing(pico.flash)
    repl = Connection(pico).repl
    repl.run("value = 42")
    pico.wait(4)
    assert repl.run("result = value") == 42
