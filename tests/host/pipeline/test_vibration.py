"""Windows of analog inputs at sample rates that require DMA."""

from dataclasses import replace

import numpy as np
import pytest

from pinceptron import Table, train
from pinceptron.boards.connection import Connection
from pinceptron.boards.simulation.stimuli import Waveform
from pinceptron.boards.unix.board import UnixBoard
from pinceptron.errors import InputError
from pinceptron.pins import Signals, deploy
from pinceptron_device.window import Window
from support.on_board import run_with_private_names

RATE_HZ = 10_000


def make_tone(frequency_hz, seconds):
    """Return a tone on two axes. Polled at 2,000 Hz, 2,500 Hz would alias to 500 Hz."""
    phases = 2 * np.pi * frequency_hz * np.arange(round(seconds * RATE_HZ))[:, None] / RATE_HZ + [
        0.3,
        1,
    ]
    noise = np.random.default_rng(frequency_hz).normal(0, 200, phases.shape)
    return ([30_000, 40_000] + np.sin(phases) * [9000, 3000] + noise).round()


@pytest.fixture(scope="module")
def model(unix_connection):
    rows = np.vstack([make_tone(500, 0.5), make_tone(2500, 0.5)])
    labels = np.repeat(["hum", "whine"], len(rows) // 2)
    table = replace(Table.from_arrays(rows, labels, features=["adc27", "adc26"]), rate_hz=RATE_HZ)
    return train(table, unix_connection, window=Window(2, 200), model="logistic").model


@pytest.mark.pinceptron_boards("unix")
def test_deployed_model_tracks_the_tone(board, model):
    board.deploy(model, outputs="14,15")
    answers = board.play(
        np.vstack([make_tone(frequency_hz, 1) for frequency_hz in (500, 2500, 500)]), after_s=0
    )
    assert [answer.value for answer in answers if answer.value][-3:] == ["hum", "whine", "hum"]


def test_pico_samples_without_overruns(pico, model):
    connection = Connection(pico)
    connection.files.write("m", model.to_bytes())
    connection.repl.soft_reset()  # as at power-on: the DMA buffer needs 32 KB in one block
    connection.repl.run("""import time
from pinceptron_device import Pins, load
from pinceptron_device.watcher import Watcher
watcher = Watcher(Pins(['adc27', 'adc26']), load('m'), blocks=True)""")
    rows = np.vstack([make_tone(500, 0.1), make_tone(2500, 0.3)]).astype(np.uint16)
    for pin, samples in zip((27, 26), rows.T, strict=True):
        pico.play(pin, Waveform(samples, RATE_HZ, pico.get_time_s()))
    answers, overruns, unread_count = run_with_private_names(
        connection,
        """answers, start_ms = [], time.ticks_ms()
while time.ticks_diff(time.ticks_ms(), start_ms) < 200:
    if (readings := watcher.source.poll_readings()) is None:
        time.sleep_ms(2)
    elif watcher.step(readings) and watcher.source.has_new_answer:
        answers.append(watcher.answer)
result = answers, watcher.source.stream.overruns, watcher.source._reader._ring._unread_count""",
    )
    assert (answers[-2:], "hum" in answers, overruns) == (["whine"] * 2, True, 0)
    assert unread_count < 1000


def test_board_features_match_the_host_without_allocating(unix_board, model):
    connection = Connection(unix_board)
    connection.files.write("m", model.to_bytes())
    rows = np.vstack([make_tone(500, 0.05), make_tone(2500, 0.05)]).astype(int)
    program = """import micropython, struct
from pinceptron_device import Pins, load
from pinceptron_device.watcher import Watcher
watcher = Watcher(Pins(['adc27', 'adc26']), load('m'), blocks=True)
samples = iter(struct.unpack('<2000h', data) + (0,) * 48)
def read_into(block):
    for index in range(len(block)):
        block[index] = next(samples)
    return True
watcher.source._reader.read_into, result = read_into, []
while len(result) < 5:
    micropython.heap_lock()
    watcher.step()
    micropython.heap_unlock()
    if watcher.source.has_new_answer:
        result.append(list(watcher.model.ring.features))"""
    features = connection.repl.run(program, (rows - 32768).astype("<i2").tobytes())
    assert features == model.examples(rows).rows.tolist()


@pytest.mark.pinceptron_boards("unix")
def test_high_rate_windows_are_taught_by_button(board):
    options = {"inputs": "adc27,adc26", "teach": "10,11", "classes": "hum,whine", "rate": RATE_HZ}
    board.deploy(**options, outputs="14,15", signals=Signals(window=200))
    for button, frequency_hz in (10, 500), (11, 2500):
        board.start_waveform(27, make_tone(frequency_hz, 30)[:, 0].astype(np.uint16), RATE_HZ)
        board.wait(0.5)
        board.press(button, seconds=1)
        board.wait(0.5)
    board.expect(15, 1, within_s=10)
    board.start_waveform(27, make_tone(500, 30)[:, 0].astype(np.uint16), RATE_HZ)
    board.expect(14, 1, within_s=5)
    assert board.pull().rate == RATE_HZ


@pytest.mark.parametrize(
    ("chip", "options", "message"),
    [
        (None, {"signals": Signals()}, "only from windows"),
        (None, {"signals": Signals(window=64, trigger=9)}, "no --trigger"),
        (None, {"inputs": "adc26,pin2"}, "adc inputs alone"),
        ("ESP32C3", {"inputs": "adc0"}, "RP2040 or RP2350"),
    ],
)
def test_unsupported_high_rate_options_are_rejected(unix_board, chip, options, message):
    defaults = {"inputs": "adc26", "teach": "5,6", "rate": RATE_HZ, "signals": Signals(window=64)}
    with (
        UnixBoard(unix_board.storage, chip=chip) as board,
        pytest.raises(InputError, match=message),
    ):
        deploy(None, board, **defaults | options)
