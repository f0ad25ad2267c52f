"""Compares a board's endpoint detection and sound features with the exact reference."""

import numpy as np

from pinceptron.reference import sounds
from pinceptron_device.core.formats import HOP
from pinceptron_device.features.sound_config import Sound
from support.on_board import PRELUDE
from support.synthetic_audio import (
    add_spikes,
    mix_with_background,
    synthesize_clap,
    synthesize_talk,
    synthesize_whistle,
    synthesize_word,
    to_pcm16,
)


def make_edge_case_stream():
    """Return claps, clipped noise that overflows the buffer, a dropout and a faint whistle."""
    rng = np.random.default_rng(0)
    loud_noise = rng.choice([-1.0, 1.0], 14000)
    parts = (
        mix_with_background([synthesize_clap(rng, 3)], rng, pause_s=0.3),
        loud_noise,
        np.zeros(3000),
    )
    return to_pcm16(np.concatenate([*parts, synthesize_whistle(rng) / 300, np.zeros(2600)]))


def make_noisy_stream(seed=0, word_count=3):
    """Return words with spikes, over talk that is 8 to 25 dB fainter."""
    rng = np.random.default_rng(seed)
    words = [synthesize_word("dim", rng) for _ in range(word_count)]
    speech = np.concatenate([np.pad(word / 3, (rng.integers(3000, 9000), 0)) for word in words])
    speech = np.pad(speech, (0, 5000))
    gains = np.interp(range(len(speech)), [0, len(speech)], [0.02, 0.13])
    return to_pcm16(add_spikes(speech + gains * synthesize_talk(rng, len(speech)), rng, 40))


def detect_segments(stream, config=None):
    """Return the reference's sounds in `stream`, for `config` or by default short sounds."""
    config = config or Sound()
    return list(sounds.detect_segments(sounds.compute_levels(stream, config), config))


def check_segments(connection, stream, is_continuous, lock_heap=True, version=2):
    """Assert that the board finds the reference's sounds in `stream`, and return their count.

    With `lock_heap`, the board must not allocate.
    """
    stream, actual = stream[: len(stream) // HOP * HOP], []
    connection.repl.run(f"""import sys
from pinceptron_device.sound import Ear, Sound
sys.modules['ear'] = Ear(Sound({is_continuous}, {version}))""")
    program = f"""import micropython, sys
ear, result = sys.modules['ear'], []
for start in range(0, len(data), {2 * HOP}):
    hop = array('h', data[start : start + {2 * HOP}])
    if {lock_heap}: micropython.heap_lock()
    is_complete = ear.add(hop)
    if {lock_heap}: micropython.heap_unlock()
    result.append(list(ear.features) if is_complete else None)"""
    for index in range(0, len(stream), 32 * HOP):
        actual += connection.repl.run(PRELUDE + program, stream[index : index + 32 * HOP].tobytes())
    segments = detect_segments(stream, Sound(is_continuous, version))
    expected = {index: list(row) for _, index, row in segments}
    assert {index: row for index, row in enumerate(actual) if row} == expected
    return len(expected)
