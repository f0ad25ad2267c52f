"""The I2S microphone's clock, start-up time and decimation filter."""

import numpy as np
import pytest
import soundfile

from pinceptron.boards.connection import Connection
from pinceptron.boards.esp32 import board
from pinceptron.boards.pico import sampling
from pinceptron.boards.simulation.stimuli import Waveform
from support.block_sampling import PRELUDE, read_blocks
from support.on_board import run_with_private_names

AMPLITUDE = 12_000


def create_tones(frequencies_hz, rate, duration_s):
    times = np.arange(round(duration_s * rate)) / rate
    return sum(AMPLITUDE * np.sin(2 * np.pi * hz * times) for hz in frequencies_hz)


def measure_gain_db(samples, rate, frequency_hz):
    window = np.blackman(len(samples))
    phasor = np.exp(-2j * np.pi * frequency_hz * np.arange(len(samples)) / rate)
    return 20 * np.log10(2 * abs(np.sum(samples * window * phasor)) / window.sum() / AMPLITUDE)


def check_filter(samples, rate):
    """The input had tones at 0.4 and 0.7 of `rate`. The second would alias to 0.3."""
    assert abs(measure_gain_db(samples, rate, 0.4 * rate)) < 0.1
    assert measure_gain_db(samples, rate, 0.3 * rate) < -55


@pytest.mark.parametrize("rate", [1250, 5000, 10_000])
def test_decimation_keeps_the_passband_and_rejects_aliases(connection, rate):
    connection.repl.soft_reset()  # the ring needs an unfragmented heap
    input_rate = 1_000_000  # each frame period is a whole number of these levels
    tones = create_tones([0.4 * rate, 0.7 * rate], input_rate, 2)
    levels = np.rint(tones + 32768).astype(np.uint16)
    connection.board.play(12, Waveform(levels, input_rate, connection.board.get_time_s()))
    samples, lost = read_blocks(connection, f"open_microphone('i2s10-11-12', {rate})", [200, 56])
    assert lost == 0
    check_filter(samples, rate)


def test_an_esp32_decimates_and_survives_a_flash_write(request, monkeypatch, tmp_path):
    tones = create_tones([3200, 5600], 16_000, 3) / 4  # the package keeps two more low bits
    soundfile.write(tmp_path / "tones.wav", np.rint(tones).astype(np.int16), 16_000)
    start_simulation = board.SocketBoardSimulation
    monkeypatch.setattr(
        board,
        "SocketBoardSimulation",
        lambda chip, path, arguments: start_simulation(
            chip, path, [*arguments, "--mic-wav", str(tmp_path / "tones.wav")]
        ),
    )
    open_expression = (
        "open_microphone('i2s25-26-27')\nwith open('log', 'w') as log: log.write('x' * 5000)"
    )
    samples, lost = read_blocks(
        Connection(request.getfixturevalue("esp32")), open_expression, [1000, 24]
    )
    assert lost == 0
    check_filter(samples, 8000)


@pytest.mark.parametrize("rate", [1000, 8000, 48_000])
def test_the_clock_suits_both_microphones_and_their_start_up_is_discarded(pico, rate):
    program = f"""from machine import mem32
block = array('h', [0])
source = open_microphone('i2s10-11-12', {rate})
start_us = time.ticks_us()
while not source.read_into(block): time.sleep_ms(2)
result = time.ticks_diff(time.ticks_us(), start_us), mem32[0x50300110] >> 8  # PIO1's SM3_CLKDIV
source.close()"""
    delay_us, divider = Connection(pico).repl.run(PRELUDE + program)
    clock_hz = 125e6 * 256 / divider / 2
    assert 1.024e6 <= clock_hz <= 3.2e6  # the SPH0645's minimum, and the INMP441's maximum
    assert delay_us / 1e6 > max(2**18 / clock_hz, 0.05)


class BitLevelMicrophone:
    """Sends `words` in turn on the left channel, by the I2S standard, and ones on the right."""

    def __init__(self, mcu, words):
        self.frame_lengths, self._gpio, self._words = [], mcu.gpio, words
        self._word_select, self._bits, self._clock_count = 0, [], 0
        mcu.gpio[10].add_listener(self._handle_clock_edge)

    def _handle_clock_edge(self, level, _previous_level):
        if level != 1:
            self._gpio[12].set_input_value(self._bits.pop(0) if self._bits else True)
            return
        self._clock_count += 1
        word_select = int(self._gpio[11].value == 1)
        if self._word_select and not word_select:
            word = self._words[len(self.frame_lengths) % len(self._words)]
            self._bits = [bool(word >> bit & 1) for bit in range(31, -1, -1)]
            self.frame_lengths.append(self._clock_count)
            self._clock_count = 0
        self._word_select = word_select


def test_the_pio_program_follows_the_i2s_standard(pico, monkeypatch):
    """Other tests replace the program with a model. Here rp2040py executes it."""
    monkeypatch.setattr(sampling, "_CHANNEL_COUNT_BY_INSTRUCTION", {})
    expected = [-32768, -12345, -1, 0, 1, 21845, 32767]
    microphone = BitLevelMicrophone(pico.mcu, [sample << 14 for sample in expected])
    program = """block = array('h', bytes(30))
with open_microphone('i2s10-11-12', 48000) as source:
    source._chunks_to_skip = 0
    while not source.read_into(block): pass
result = list(block)"""
    assert run_with_private_names(Connection(pico), PRELUDE + program)[1:] == expected * 2
    assert set(microphone.frame_lengths[1:]) == {64}
