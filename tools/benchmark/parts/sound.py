"""Audio: a frame's time, and a Pico that classifies ten whistles and learns one more clip."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pinceptron.boards.connection import Connection
from pinceptron.boards.pico.board import EmulatedPico
from pinceptron.boards.simulation.stimuli import Waveform
from pinceptron.model import Model
from pinceptron.pins import deploy
from pinceptron.reference import Floats
from pinceptron.tables.audio import create_clip_table
from pinceptron.training.train import train
from pinceptron_device.core.formats import SOUND_RATE
from pinceptron_device.training.replay_buffer import ReplayBuffer

from ..context import BenchmarkContext, time_statement_us
from ..measurement import Measurement

_FRAME = """from array import array
from pinceptron_device.sound import MelSpectrum
spectrum, out = MelSpectrum(), array('h', range(20))
samples = array('h', [at * at * 77 % 9001 - 4500 for at in range(256)])"""

_HEAP = """import gc
from pinceptron_device import standalone
controller = standalone.create_controller(standalone.read_settings())
controller.step()
gc.collect()
result = gc.mem_alloc()
controller.close()"""

_BUTTONS, _OUTPUTS = range(10), range(10, 20)
_PAUSE = np.zeros(SOUND_RATE * 35 // 100)
_POLL_INTERVAL_S = 0.00037  # not a multiple of the loop's period


def run_benchmarks(context: BenchmarkContext) -> Iterator[Measurement]:
    random = np.random.default_rng(0)

    def synthesize_whistle(class_index: int) -> Floats:
        pitch = np.linspace(
            500 + 300 * class_index, 3200 - 280 * class_index, random.integers(1500, 2000)
        )
        return 8000 * np.sin(2 * np.pi * (pitch * random.uniform(0.98, 1.02)).cumsum() / SOUND_RATE)

    with context.connect_pico() as connection:
        frame_us = time_statement_us(connection, _FRAME, "spectrum.into(samples, out)")
        yield Measurement("Mel frame of 256 samples", frame_us, "us", "CMSIS arm_mfcc_q15", 1850)
        training_clips = [
            [synthesize_whistle(class_index) for _ in range(5)] for class_index in _BUTTONS
        ]
        yield from _measure_listening(
            connection,
            training_clips,
            [synthesize_whistle(class_index) for class_index in (3, 8, 0)],
        )


def _measure_listening(
    connection: Connection, training_clips: Sequence[Sequence[Floats]], test_clips: Sequence[Floats]
) -> Iterator[Measurement]:
    """Consecutive `test_clips` differ in class. The last is of class 0, and is then taught."""
    model = _train_with_examples(training_clips)
    deploy(model, connection, inputs="mic26", teach=_BUTTONS, outputs=_OUTPUTS)
    pico = connection.board
    assert isinstance(pico, EmulatedPico)
    pico.power_cycle()
    _play_clips(pico, [])
    pico.wait(4)  # so that none of its start counts as listening

    delays, mismatch_count, idle_flags = [], 0, list[bool]()
    for sound in test_clips:
        before, end_s = (
            _get_active_classes(pico),
            pico.get_time_s() + (len(_PAUSE) + len(sound)) / SOUND_RATE,
        )
        expected = model.predict(_play_clips(pico, [sound])).tolist()
        while _get_active_classes(pico) == before and pico.get_time_s() < end_s + 1:
            pico.wait(_POLL_INTERVAL_S)
            idle_flags.append(pico.mcu.core.waiting)
        delays.append(pico.get_time_s() - end_s)
        pico.wait(0.01)
        mismatch_count += _get_active_classes(pico) != expected
    yield Measurement("Listening: from a sound's end to its pin", 1000 * max(delays), "ms")
    yield Measurement("Listening: processor load", 100 - 100 * float(np.mean(idle_flags)), "%")
    yield Measurement("Listening: answers unlike the host's", mismatch_count, "answers")
    yield Measurement(
        "Listening: reports of lost samples", pico.read(0.001).count(b"lost"), "lines"
    )

    pico.mcu.gpio[_BUTTONS[0]].set_input_value(False)
    pico.wait(_play_clips(pico, test_clips[-1:]).size / SOUND_RATE)
    pico.mcu.gpio[_BUTTONS[0]].release_input()
    flash, release_s = pico.flash, pico.get_time_s()
    while pico.flash == flash and pico.get_time_s() < release_s + 8:
        pico.wait(0.1)
    yield Measurement(
        "Ten sounds: from the button's release to learned", pico.get_time_s() - release_s, "s"
    )
    with Connection(pico) as new_connection:
        new_connection.repl.soft_reset()
        yield Measurement("Ten sounds: heap in use", new_connection.repl.run(_HEAP) / 1000, "kB")


def _train_with_examples(training_clips: Sequence[Sequence[Floats]]) -> Model:
    """Return a model with a replay buffer, so that a new example makes the board retrain fully."""
    clips = create_clip_table(
        [clip.astype(np.int16) for class_clips in training_clips for clip in class_clips]
    )
    targets = np.repeat(_BUTTONS, list(map(len, training_clips)))
    table = replace(clips, classes=tuple(map(str, _BUTTONS)), targets=targets)
    outcome = train(table, "unix", holdout=0)
    buffer = ReplayBuffer(outcome.model.config, outcome.model.feature_extractor.config)
    for row, class_index in zip(outcome.table.rows.astype(int), targets.tolist(), strict=True):
        buffer.add(row[:, None].tolist(), class_index)
    return replace(outcome.model, sections=buffer.pack_sections())


def _play_clips(pico: EmulatedPico, sounds: Sequence[Floats]) -> Any:
    """Play `sounds` with pauses and noise, and return the samples at 12-bit resolution."""
    sound = np.concatenate([_PAUSE, *(part for sound in sounds for part in (sound, _PAUSE))])
    signal = np.pad(sound, (0, 25 * SOUND_RATE))
    signal += np.random.default_rng(len(sound)).normal(0, 20, len(signal))
    levels = (signal + 32768).astype(np.uint16)
    pico.play(26, Waveform(levels, SOUND_RATE, pico.get_time_s()))
    return (levels[: len(sound)] & 0xFFF0).astype(np.int64) - 32768


def _get_active_classes(pico: EmulatedPico) -> list[int]:
    return [
        class_index for class_index, pin in enumerate(_OUTPUTS) if pico.mcu.gpio[pin].output_value
    ]
