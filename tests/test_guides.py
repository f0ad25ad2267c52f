"""The README and the guides, followed command by command with the unix port as the board."""

import json
import re
import shutil
import time
from contextlib import contextmanager

import numpy as np
import pytest

from pinceptron import Model, read_table, samples
from pinceptron.boards.simulation.stimuli import Waveform
from pinceptron.boards.unix.pins import SimulatedPins
from pinceptron.testing.simulated import SimulatedHarness
from support.audio_playback import get_high_outputs, play_sound
from support.bootloaders import MockEsp32Bootloader, simulate_boot_rom
from support.download_site import publish_fixture  # noqa: F401
from support.manual import extract_code_blocks, extract_commands
from support.mqtt_broker import PASSWORD, Broker
from support.sensor_mocks import attach_motion_sensor
from support.stepped_board import SteppedBoard
from support.synthetic_audio import (
    SAMPLE_RATE_HZ,
    mix_with_background,
    save_words,
    synthesize_clap,
    synthesize_word,
)
from support.usb_host import build_esp_image, build_uf2, usb_host_fixture  # noqa: F401

pytestmark = pytest.mark.usefixtures("stepped_unix")


class GuideRunner:
    """Runs a page's commands in order, skipping those for other boards."""

    def __init__(self, usb_host, page, board):
        self.usb_host, self.storage = usb_host, usb_host.directory / "cache/boards/unix"
        self.pending_commands = [
            arguments
            for arguments, boards in extract_commands(page)
            if not boards or board in boards
        ]

    def run_next(self, command, *extra):
        arguments = self.pending_commands.pop(0)
        assert arguments[0] == command
        return self.usb_host.run(*arguments, *extra).out

    def run_next_on_board(self, command, *extra):
        return self.run_next(command, *extra, "--board", "unix")

    @contextmanager
    def power_on(self):
        """Yield the running board, then send Ctrl-C so that it saves its examples."""
        with SteppedBoard(self.storage) as board:
            advance_time(board, 1.5)
            yield board
            board.write(b"\x03")
            output = b""
            while b">>> " not in output:
                output += (extra := board.read(60))
                assert extra, output

    def get_pins(self):
        return SimulatedPins(self.storage.with_suffix(".pins"))


@pytest.fixture
def guide_runner(usb_host, unix_storage, tmp_path, monkeypatch):
    """Creates a page's GuideRunner. The test fails unless it runs all of the page's commands."""
    monkeypatch.setenv("PINCEPTRON_CACHE", str(tmp_path / "cache"))
    shutil.copytree(unix_storage, tmp_path / "cache/boards/unix")
    runners = []

    def create_runner(page, board="Pico"):
        if board != "Pico":
            monkeypatch.setenv("PINCEPTRON_UNIX_CHIP", board)
        runners.append(GuideRunner(usb_host, page, board))
        return runners[-1]

    yield create_runner
    assert [runner.pending_commands for runner in runners] == [[]]


def advance_time(board, seconds):
    end = board.get_time_s() + seconds
    while board.get_time_s() < end:
        board.read(0.02)


def read_output(board, pin):
    """Return the level of output `pin` after 0.1 s."""
    advance_time(board, 0.1)
    return board.pins.get_output(pin) // 65535


def test_getting_started(guide_runner, tmp_path):
    page = "docs/guides/getting-started.md"
    runner, table, [gate] = (
        guide_runner(page),
        tmp_path / "and.csv",
        extract_code_blocks(page, "csv"),
    )
    table.write_text(gate)
    first_command = runner.pending_commands[0]
    assert "Cross-check passed" in runner.run_next("train")
    assert "pin4" in runner.run_next("show")
    assert runner.run_next("predict").split() == ["0", "0", "0", "1"]

    table.write_text("pin4,pin5,label\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n")
    assert "Not learned" in runner.usb_host.run(*first_command).out
    assert "Learned: 4 of 4" in runner.run_next("train")

    table.write_text(gate)
    assert "unix" in runner.run_next("boards")
    runner.run_next_on_board("train")
    runner.run_next_on_board("deploy")
    with runner.power_on() as board:
        board.pins.drive(4, 65535)
        for level in 1, 0:
            board.pins.drive(5, 65535 * level)
            assert read_output(board, 2) == level


@pytest.fixture
def flash(usb_host, publish, unix_board, monkeypatch):
    """Runs a page's flash command, with a download site on loopback and mock bootloaders."""
    publish("RPI_PICO", {"RPI_PICO-20250415-v1.25.0.uf2": build_uf2()})
    publish("ESP32_GENERIC", {"ESP32_GENERIC-20250415-v1.25.0.bin": build_esp_image()})

    def run_flash(runner, board):
        if board == "Pico":
            usb_host.mount_drive()
            simulate_boot_rom(usb_host, unix_board)
        else:
            MockEsp32Bootloader(usb_host, unix_board, monkeypatch).plug()
        assert "passed its self-test" in runner.run_next("flash", "--yes")

    return run_flash


def teach_night_light(runner):
    sensor, day, night, lamp = map(int, re.findall(r"\d+", " ".join(runner.pending_commands[0])))
    runner.run_next_on_board("deploy")
    with runner.power_on() as board:
        for button, light in (day, 50000), (night, 9000):
            board.pins.drive(sensor, light)
            for level in 0, None:
                board.pins.drive(button, level)
                advance_time(board, 1)
        assert read_output(board, lamp)
        board.pins.drive(sensor, 48000)
        assert not read_output(board, lamp)


@pytest.mark.parametrize("board", ["Pico", "ESP32"])
def test_readme_guide(guide_runner, flash, board):
    runner = guide_runner("README.md", board)
    flash(runner, board)
    teach_night_light(runner)


@pytest.mark.parametrize("board", ["Pico", "ESP32", "ESP32-C3"])
def test_buttons_guide(guide_runner, flash, tmp_path, board):
    runner = guide_runner("docs/guides/buttons.md", board)
    if board == "Pico":
        flash(runner, board)
    assert "adc" in runner.run_next_on_board("boards")
    teach_night_light(runner)
    assert "-> day" in runner.run_next_on_board("watch", "--seconds", 2)
    assert "the very same bits" in runner.run_next_on_board("pull")
    assert read_table(tmp_path / "night.csv").classes == ("day", "night")


def test_recordings_guide(guide_runner, tmp_path):
    runner = guide_runner("docs/guides/recordings.md")
    for light in 50000, 9000:
        runner.get_pins().drive(26, light)
        runner.run_next_on_board("record", "--rows", 25)
    assert "100.00%" in runner.run_next_on_board("train")
    assert "The answer is day above adc26 =" in runner.run_next("show")
    runner.run_next_on_board("deploy")
    dusk = round(Model.load(tmp_path / "light.model").switch) + 3000
    with runner.power_on() as board:
        assert read_output(board, 15)
        board.pins.drive(26, dusk)
        assert not read_output(board, 15)
        advance_time(board, 2.5)  # each second stores one low-confidence reading
    runner.run_next_on_board("pull")
    low_confidence_path = tmp_path / "board-unsure.csv"
    low_confidence_path.write_text(
        re.sub(r",$", ",night", low_confidence_path.read_text(), flags=re.M)
    )
    assert "synthetic" not in runner.run_next_on_board("train")
    predictions = Model.load(tmp_path / "light.model").predict([[50000], [dusk], [9000]])
    assert predictions.tolist() == ["day", "night", "night"]
    runner.run_next_on_board("deploy")
    assert "import light" in runner.run_next("export")
    assert "light_predict" in runner.run_next("export")


def write_mock_accelerometer(storage, table):
    """Each gesture follows an idle interval, and starts with a spike that fires the trigger."""
    gestures = table.rows.reshape(-1, 50, 3)
    gestures[:, 0, 0] += 600
    idle_rows = np.broadcast_to([0, 0, 1000], (len(gestures), 10, 3))
    rows = np.hstack([idle_rows, gestures]).reshape(-1, 3).astype(int).tolist()
    signal = "ROWS[int(time_ms / 20) % len(ROWS)] + [0, 0, 0]"
    attach_motion_sensor(storage, "mpu6050", signal, f"ROWS = {rows}")


def test_gestures_guide(guide_runner, tmp_path):
    runner, names = guide_runner("docs/guides/gestures.md"), ["circle", "push", "shake"]
    for name in names:
        write_mock_accelerometer(runner.storage, samples.make_gestures([name]))
        assert f"12 windows of {name!r}" in runner.run_next_on_board("record")
    assert "27 to train, 9 to test" in runner.run_next_on_board("train")
    assert np.mean(runner.run_next("predict").split() == np.repeat(names, 12)) > 0.85

    write_mock_accelerometer(
        runner.storage, samples.make_gestures(("shake", "lift", "circle", "push"), count=1, seed=1)
    )
    assert "pin15 is high for 'unknown'" in runner.run_next_on_board("deploy")
    with runner.power_on() as board:
        active_pins = [None]
        for _ in range(200):
            advance_time(board, 0.05)
            active_pins += [
                p for p in range(12, 16) if board.pins.get_output(p) and p != active_pins[-1]
            ]
    assert (14, 15, 12, 13) in zip(
        active_pins, active_pins[1:], active_pins[2:], active_pins[3:], strict=False
    ), active_pins


def assert_words_recognized(runner, random):
    active_outputs = []
    with runner.power_on() as board:
        for name in "on", "hello", "dim", "off":
            play_sound(
                board,
                mix_with_background([synthesize_word(name, random)], random, pause_s=0.3),
                after_s=0.3,
            )
            active_outputs.append(get_high_outputs(board))
    assert active_outputs == [[13], [13], [15], [14]]


def test_words_guide(guide_runner, tmp_path):
    runner, random = guide_runner("docs/guides/words.md"), np.random.default_rng(0)
    assert "Hold button10 to teach 'on'" in runner.run_next_on_board("deploy")
    with runner.power_on() as board:
        play_sound(board, np.empty(0), after_s=1.5)  # background noise
        for button, name in enumerate(["on", "off", "dim"], 10):
            clips = mix_with_background(
                [synthesize_word(name, random) for _ in range(5)], random, pause_s=0.4
            )
            clips[:400] += synthesize_clap(random)[:400] / 5  # the button's click
            play_sound(board, clips, button, after_s=0.5)
    assert_words_recognized(runner, random)
    assert "the very same bits" in runner.run_next_on_board("pull")

    noise = (32768 + random.normal(0, 300, 90 * SAMPLE_RATE_HZ)).astype(np.uint16)
    runner.get_pins().play(26, Waveform(noise, SAMPLE_RATE_HZ, time.monotonic()))
    runner.get_pins().drive(10, 0)
    runner.run_next_on_board("record", "--seconds", 0.5)
    runner.get_pins().drive(10, None)
    assert (tmp_path / "words/on/0001.wav").exists()
    shutil.rmtree(tmp_path / "words")
    save_words(tmp_path / "words")
    assert "100.00%" in runner.run_next_on_board("train")
    assert "Spectrograms" in (tmp_path / "words.html").read_text()
    assert len(runner.run_next("predict").splitlines()) == 1 + 15
    runner.run_next_on_board("deploy")
    assert_words_recognized(runner, random)
    assert "lamp.add(samples)" in runner.run_next("export")


def attach_washer(storage, amplitude_mg):
    """The drum turns 13 times a second, and the sensor has 4 mg of noise."""
    vibration = f"{amplitude_mg} * math.sin(time_ms / 12)"
    signal = f"[level + random.uniform(-7, 7) for level in ({vibration}, 0, 1000, 0, 0, 0)]"
    attach_motion_sensor(storage, "mpu6050", signal, "import math, random\nrandom.seed(1)")


@pytest.mark.parametrize("chip", ["Pico", "ESP32"])
def test_washing_machine_guide(guide_runner, tmp_path, monkeypatch, request, chip):
    page, broker = "docs/guides/washing-machine.md", Broker(tmp_path)
    request.addfinalizer(broker.stop)
    monkeypatch.setenv("PINCEPTRON_WIFI_PASSWORD", "")
    monkeypatch.setenv("PINCEPTRON_MQTT_PASSWORD", PASSWORD)
    runner = guide_runner(page, chip)
    for arguments in runner.pending_commands:
        arguments[:] = [broker.url if text == "mqtt://BROKER" else text for text in arguments]
    attach_washer(runner.storage, 0)
    assert "mpu6050" in runner.run_next_on_board("boards")
    for amplitude_mg in 0, 150:  # the mock runs in real time, so the recordings are short
        attach_washer(runner.storage, amplitude_mg)
        runner.run_next_on_board("record", "--seconds", 8)
    assert "100.00%" in runner.run_next_on_board("train")

    [automation] = extract_code_blocks(page, "yaml")
    running, idle = re.findall(r"to: (\w+)", automation)
    for _ in "mains", "battery":
        assert "pinceptron/washer/state" in runner.run_next_on_board("deploy")
        for amplitude_mg, answer in (130, running), (0, idle):
            attach_washer(runner.storage, amplitude_mg)
            broker.messages.clear()
            board = SimulatedHarness(SteppedBoard(runner.storage))
            request.addfinalizer(board.close)
            broker.wait_until(board, lambda: len(broker.get_entities()) == 3)
            broker.run_board(board, 3)
            assert json.loads(broker.get_payloads("washer/state")[-1])["answer"] == answer
            board.close()
    entity_ids = {
        f"{topic.split('/')[1]}.{config['device']['name']}_{config['name'].lower()}"
        for topic, config in broker.get_entities().items()
    }
    assert entity_ids >= set(re.findall(r"entity_id: (.+)", automation))
