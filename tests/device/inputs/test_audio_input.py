"""A deployed board with a microphone as its input."""

import numpy as np
import pytest

from pinceptron import Model, read_table, train
from pinceptron.boards.connection import Connection
from pinceptron.boards.simulation.stimuli import Waveform
from pinceptron.errors import InputError
from pinceptron.pins import Signals, deploy, pull
from support.audio_playback import get_high_outputs, play_sound
from support.on_board import run_with_private_names
from support.synthetic_audio import (
    SAMPLE_RATE_HZ,
    mix_with_background,
    save_words,
    synthesize_clap,
    synthesize_continuous,
    synthesize_word,
    to_pcm16,
)

pytestmark = pytest.mark.usefixtures("stepped_unix")


def restart_board(board):
    board.power_cycle()
    play_sound(board, np.empty(0), after_s=1.5)
    return board


def test_a_one_class_output_pulses_and_each_sound_reaches_the_hook(unix_board, tmp_path):
    random = np.random.default_rng(0)
    model = train(read_table(save_words(tmp_path / "words", ["on"])), unix_board).model
    hook = tmp_path / "hook.py"
    hook.write_text("def on_change(answer): print(answer)")
    deploy(model, unix_board, inputs="mic26", outputs="13,14", on_change=hook)
    sounds = mix_with_background(
        [synthesize_word("on", random), synthesize_word("on", random), synthesize_clap(random)],
        random,
    )
    play_sound(
        restart_board(unix_board), np.empty(0), after_s=1.5
    )  # the noise's onset is detected too
    answers = play_sound(unix_board, sounds, after_s=1.2).split()
    assert answers == ["on", "None", "on", "None", "unknown", "None"] and not get_high_outputs(
        unix_board
    )


@pytest.mark.parametrize(
    ("classes", "outputs", "expected_pins"),
    [
        ("on,off,unknown", "13,14", [[13], [13], [14]]),
        ("on,off,dim", "13,-,-", [[13], [13], []]),
        ("on,unknown", "13", [[13], [], []]),  # a single class pulses
    ],
)
def test_a_sound_to_ignore_is_taught_by_button(unix_board, classes, outputs, expected_pins):
    random, names = np.random.default_rng(0), classes.replace("unknown", "dim").split(",")
    buttons = range(10, 10 + len(names))
    deploy(None, unix_board, inputs="mic26", teach=buttons, classes=classes, outputs=outputs)
    play_sound(restart_board(unix_board), np.empty(0), after_s=0.5)
    for button, name in zip(buttons, names, strict=True):
        words = [synthesize_word(name, random) for _ in range(2)]
        play_sound(unix_board, mix_with_background(words, random), button, after_s=0.1)
    play_sound(unix_board, np.empty(0), after_s=2)
    for name, pins in zip(("on", "dim", "off"), expected_pins, strict=True):
        play_sound(unix_board, mix_with_background([synthesize_word(name, random)], random))
        assert get_high_outputs(unix_board) == pins
    assert pull(unix_board).is_cross_checked


def test_continuous_sounds_are_taught_by_button(unix_board):
    random, signals = np.random.default_rng(0), Signals(steady=True)
    deploy(None, unix_board, inputs="mic26", teach="10,11", outputs="13,14", signals=signals)
    restart_board(unix_board)
    for button, name in (10, "tap"), (11, "fan"):
        play_sound(unix_board, synthesize_continuous(name, random, 2), button, after_s=0.2)
    play_sound(unix_board, np.empty(0), after_s=2)
    for name, pins in ("fan", [14]), ("tap", [13]), ("alarm", []):
        play_sound(unix_board, synthesize_continuous(name, random, 2))
        assert get_high_outputs(unix_board) == pins
    assert pull(unix_board).is_cross_checked


def test_a_pico_saves_a_word_while_its_i2s_microphone_runs(pico):
    random = np.random.default_rng(0)
    deploy(None, pico, inputs="i2s10-11-12", teach="2,3", outputs="13,14")
    pico.power_cycle()
    pico.wait(1.5)
    for button, name in (2, "on"), (3, "off"):
        silence = random.normal(0, 0.001, 4 * SAMPLE_RATE_HZ)
        sound = np.concatenate(
            [
                silence[:SAMPLE_RATE_HZ],
                mix_with_background([synthesize_word(name, random)], random),
                silence,
            ]
        )
        levels = (to_pcm16(sound).astype(int) + 32768).astype(np.uint16)
        pico.play(12, Waveform(levels, SAMPLE_RATE_HZ, pico.get_time_s()))
        pico.wait(1.2)
        pico.mcu.gpio[button].set_input_value(False)
        pico.wait(1.3)
        pico.mcu.gpio[button].release_input()
        flash_before_save = pico.flash
        pico.wait(1.6)
        assert pico.flash != flash_before_save
    assert pico.read(0.01) == b""
    pico.power_cycle()
    assert len(pull(pico).examples) == 2


def test_a_small_heap_gets_a_shorter_i2s_buffer(pico):
    connection = Connection(pico)
    deploy(None, connection, inputs="i2s10-11-12", teach="2,3,4")
    for reserved_bytes, expected_frames in (0, 4096), (40_000, 2048):
        connection.repl.soft_reset()
        frame_capacity, example_capacity = run_with_private_names(
            connection,
            f"""
reserved = bytearray({reserved_bytes})
from pinceptron_device import standalone
controller = standalone.create_controller(standalone.read_settings())
controller.model.fit_store_to_heap()
result = controller.source.microphone._capacity, controller.model.store.capacity
controller.close()""",
        )
        assert frame_capacity == expected_frames and example_capacity >= 8


def test_a_flat_microphone_is_a_fault(unix_board):
    deploy(None, unix_board, inputs="mic26", teach="10,11", fault_pin=16)
    flat = np.full(30 * SAMPLE_RATE_HZ, 32768, np.uint16)
    restart_board(unix_board).play(26, Waveform(flat, SAMPLE_RATE_HZ, unix_board.get_time_s()))
    output, deadline_s = b"", unix_board.get_time_s() + 20
    while b"signal is flat" not in output:
        assert unix_board.get_time_s() < deadline_s
        output += unix_board.read(0.02)
    assert get_high_outputs(unix_board) == [16]
    play_sound(unix_board, np.empty(0), after_s=0.3)
    assert not get_high_outputs(unix_board)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"inputs": "adc26", "signals": Signals(steady=True)}, "needs a microphone"),
        ({"inputs": "mic26", "signals": Signals(window=64)}, "needs no --window"),
        ({"inputs": "mic26", "signals": Signals(hold=3)}, "stands alone"),
        ({"inputs": "mic26", "model": Model.create("perceptron", 1)}, "not sounds"),
    ],
)
def test_invalid_microphone_options_are_refused(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        deploy(teach="10,11", **options)
