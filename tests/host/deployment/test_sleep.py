"""`deploy --every`: light sleep on the unix port and the Pico, and deep sleep on the ESP32."""

import json
import re
from itertools import pairwise

import pytest

from pinceptron import Model
from pinceptron.errors import BoardError, InputError
from pinceptron.pins import Mqtt, Signals, deploy, watch
from support.mqtt_broker import PASSWORD, Broker
from support.sensor_mocks import attach_motion_sensor

on_boards = pytest.mark.pinceptron_boards

DOOR = Model.create("logistic", ["pin4"], classes=("shut", "open"), weights=[-1, 3])
SWITCH = Model.create("logistic", ["level"], classes=("shut", "open"), weights=[-1, 3])

# Pin 4 is its reading, pin 5 makes it fail, and pin 19 makes it hang.
SLOW_SENSOR = """
import time
from machine import Pin
NAMES = ['level']
def read():
    print('read', time.time_ns() // 1000000 if hasattr(time, 'time_ns') else time.ticks_ms())
    time.sleep_ms(300)
    while Pin(19, Pin.IN)():
        time.sleep_ms(10)
    if Pin(5, Pin.IN)():
        raise OSError('unplugged')
    return [Pin(4, Pin.IN)()]
"""
HOOK = """
from machine import Pin
def on_change(answer):
    print('hook', answer)
    assert not Pin(18, Pin.IN)()
"""
# Prints each change of the radio's power. The access point is down while pin 7 is high.
MOCK_NETWORK = """
import time
from machine import Pin
STA_IF = 0
class WLAN:
    is_on = False
    def __init__(self, _): pass
    def active(self, is_on):
        if is_on != WLAN.is_on:
            print('radio', time.ticks_ms())
        WLAN.is_on = is_on
    def connect(self, *login): pass
    def isconnected(self): return not Pin(7)()
"""


@pytest.fixture
def user_files(board, tmp_path):
    for pin in 4, 5, 18, 19:
        board.set(pin, 0)
    (tmp_path / "sensor.py").write_text(SLOW_SENSOR)
    (tmp_path / "hook.py").write_text(HOOK)
    return {"sensor": tmp_path / "sensor.py", "on_change": tmp_path / "hook.py"}


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path)
    yield broker
    broker.stop()


def find_times_s(board, event):
    return [int(time_ms) / 1000 for time_ms in re.findall(rf"{event} (\d+)", board.printed)]


def find_hook_answers(board):
    return re.findall(r"hook (\w+)", board.printed)


def wait_for_reads(board, count):
    """Wait for `count` further calls of the sensor, and until the board sleeps again."""
    total_count = len(find_times_s(board, "read")) + count
    for _ in range(200 * count):
        if len(find_times_s(board, "read")) == total_count:
            return board.wait(0.6)
        board.wait(0.1)
    raise AssertionError(board.printed)


def assert_period(times_s, period_s):
    expected = [times_s[0] + period_s * index for index in range(len(times_s))]
    assert len(times_s) > 2 and times_s == pytest.approx(expected, abs=0.1)


@on_boards("unix", "pico-emulator")
def test_schedule_smoothing_outputs_and_hook_outlast_sleep(board, user_files):
    board.deploy(
        SWITCH, signals=Signals(hold=2), outputs=[13, 14], every="3s", wait_s=0, **user_files
    )
    wait_for_reads(board, 1)
    board.set(4, 1)
    wait_for_reads(board, 1)
    assert (board.level(13), board.level(14)) == (1, 0)
    board.set(18, 1)
    wait_for_reads(board, 1)
    assert find_hook_answers(board) == ["shut", "open"]
    board.set(18, 0)
    for _ in range(130):  # over two wakes
        assert (board.level(13), board.level(14)) == (0, 1)
        board.wait(0.05)
    assert find_hook_answers(board) == ["shut", "open", "open"]
    assert_period(find_times_s(board, "read")[1:], 3)
    assert next(watch(board.board)).answer == "open"
    assert board.pull().model.classes == SWITCH.classes
    assert not board.level(14)


@on_boards("esp32-emulator")
def test_deep_sleep_retains_state_and_ends_for_a_button(board, user_files, monkeypatch):
    """esp32sim has the registers of pad hold, but its pads ignore them."""
    monkeypatch.setattr("pinceptron.deployment.sleep.AWAKE_AFTER_RESET_S", 1)
    options = {"signals": Signals(hold=2), "every": "4s", **user_files}
    with pytest.raises(InputError, match="cannot hold pin23 during sleep"):
        board.deploy(SWITCH, outputs=23, **options)
    with user_files["sensor"].open("a") as stream:
        stream.write("import machine\nprint('held', machine.mem32[0x3FF480C8])  # HOLD_FORCE\n")
    board.deploy(SWITCH, outputs=27, wait_s=0, **options)
    wait_for_reads(board, 1)
    board.set(4, 1)
    for expected in ["shut"], ["shut", "open"], ["shut", "open"]:
        wait_for_reads(board, 1)
        assert find_hook_answers(board) == expected
    assert board.printed.count("DEEPSLEEP_RESET") == 3
    assert re.findall(r"held (\d+)", board.printed) == ["0", *[str(1 << 15)] * 3]
    assert_period(find_times_s(board, "read")[1:], 4)

    board.power_cycle(0.5)
    result = board.deploy(inputs=5, teach=[13, 14, 25], every="1h", wait_s=3)
    assert result.wake_pins == (13, 14)
    board.press(13, seconds=2)
    board.set(5, 1)
    board.press(14, seconds=0.3)
    board.wait(6)
    assert board.printed.count("DEEPSLEEP_RESET") == 1
    with pytest.raises(BoardError, match="press its RST or EN button"):
        next(watch(board.board))
    board.power_cycle(0.5)
    assert board.pull().model.predict([[0], [1]]).tolist() == [0, 1]


@on_boards("unix")
def test_faults_show_during_sleep_and_cause_no_reset_loop(board, user_files):
    board.deploy(SWITCH, outputs=[13, 14], fault_pin=15, every="30s", **user_files)
    board.set(5, 1)
    board.wait(40)
    assert (board.level(13), board.level(15)) == (0, 1)
    assert next(watch(board.board)).faults == ["OSError('unplugged',)"]
    times_s = find_times_s(board, "read")
    assert times_s[-1] - times_s[1] < 4
    board.set(5, 0)
    board.expect(13, 1, within_s=21)
    assert not board.level(15)

    board.set(19, 1)
    board.wait(60)
    assert len(find_times_s(board, "read")) == len(times_s) + 2
    assert board.level(15) and "restarted after a hang" in board.printed
    board.set(19, 0)
    board.expect(13, 1, within_s=30)
    assert find_hook_answers(board) == ["shut", "None", "shut", "None", "shut"]


@on_boards("unix")
def test_a_program_that_cannot_start_shows_a_fault_and_sleeps(board):
    board.deploy(DOOR, outputs=13, fault_pin=15, every="20s")
    files = board.connect().files
    settings = json.loads(files.read("pinceptron/settings.json"))
    files.write("pinceptron/settings.json", json.dumps(settings | {"inputs": ["pin99"]}).encode())
    board.power_cycle(30)
    assert board.level(15) and board.printed.count("cannot run") == 2


@on_boards("unix")
def test_buttons_teach_windows_and_the_sensor_is_powered_down(board):
    storage = board.board.storage
    signal = "[300 * SHAKE() * (int(time_ms / 40) % 2), int(time_ms) % 7, 1000, 0, 0, 0]"
    prelude = """
from _pins import Pin
SHAKE, get_true_rate_hz = Pin(6), MPU6050.get_rate_hz
def get_rate_hz(part):
    Pin(9, Pin.OUT, value=not part.registers[0x6B] & 0x40)
    return get_true_rate_hz(part)
MPU6050.is_fifo_enabled = lambda part: get_rate_hz(part) and part.registers[0x6A] & 0x40
"""
    attach_motion_sensor(storage, "mpu6050", signal, prelude)
    options = {"teach": [10, 11], "outputs": 15, "rate": 50, "signals": Signals(window=20)}
    board.deploy(sensor="mpu6050", classes="still,shaken", every="10s", **options)
    for level in 0, 1:
        board.set(6, level)
        board.press(10 + level, seconds=3)
    board.wait(10)
    powered_count = 0
    for _ in range(200):
        assert board.level(15)
        powered_count += board.level(9)
        board.wait(0.1)
    assert 8 <= powered_count <= 14  # twice 0.4 s and its start-up
    board.set(6, 0)
    board.expect(15, 0, within_s=11)
    assert next(watch(board.board)).fault_count == 0


@on_boards("unix")
def test_radio_is_on_only_for_news_retries_and_heartbeats(board, broker, monkeypatch):
    monkeypatch.setattr("pinceptron.deployment.sleep._HEARTBEAT_S", 125)
    (board.board.storage / "lib/network.py").write_text(MOCK_NETWORK)
    mqtt = Mqtt(broker.url, "home", "door", "", PASSWORD)
    board.deploy(DOOR, mqtt=mqtt, every="20s", wait_s=0)
    broker.wait_until(board, lambda: len(find_times_s(board, "radio")) == 2)
    assert broker.get_states() == [
        {"answer": "shut", "confidence": 73, "faults": [], "teaching": None}
    ]
    entities = broker.get_entities().values()
    assert [(each["expire_after"], "availability_topic" in each) for each in entities] == [
        (300, False)
    ] * 3

    board.wait(45)
    board.set(4, 1)
    board.set(7, 1)
    board.wait(55)  # attempts at 60 and 80 s
    assert next(watch(board.board)).faults == ["cannot join Wi-Fi: timed out"]
    board.set(7, 0)
    broker.run_board(board, 150)  # a third at 120 s, which is a heartbeat, as at 240 s
    times_s = find_times_s(board, "radio")
    starts_s = [time_s - times_s[0] for time_s in times_s[::2]]
    assert starts_s == pytest.approx([0, 60, 80, 120, 240], abs=0.5)
    assert max(end - start for start, end in list(pairwise(times_s))[::2]) < 15.1
    assert [state["answer"] for state in broker.get_states()] == ["shut", "open", "open"]
    assert next(watch(board.board)).faults == []
    assert not broker.get_payloads("/availability")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[({"every": text}, "as in 30s") for text in ("5", "", "0s", "1.5s", "25h", "-1m", "nanm")],
        ({"inputs": "mic26"}, "cannot listen"),
        ({"signals": Signals(window=20, trigger=100)}, "--trigger"),
        ({"signals": Signals(window=64), "rate": 4000}, "DMA"),
        ({"signals": Signals(window=100), "rate": 20}, "A window takes 5 s"),
        ({"signals": Signals(vote=100)}, "Lower --vote"),
        ({"outputs": "pwm15"}, "PWM stops"),
        ({"mqtt": Mqtt("mqtt://127.0.0.1", "home", "x", "", remote_teach=True)}, "radio is off"),
    ],
)
def test_what_cannot_sleep_is_refused_before_connecting(options, message):
    with pytest.raises(InputError, match=message):
        deploy(None, "no-board", **{"inputs": "adc26", "teach": "10,11", "every": "5s"} | options)
