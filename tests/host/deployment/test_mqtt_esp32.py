"""`deploy --mqtt` over the emulated ESP32's Wi-Fi, where memory is scarce.

esp32sim relays Wi-Fi to the host's network. So pytest runs this file again, with mosquitto, in a
network namespace that has only a loopback interface.
"""

import os
import re
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from pinceptron import Model, samples, train
from pinceptron.boards.esp32.esp32sim import Simulation
from pinceptron.errors import InputError
from pinceptron.pins import Mqtt, Signals
from pinceptron.testing.esp32 import require_emulator
from support.mqtt_broker import PASSWORD, Broker, find_mosquitto
from support.synthetic_audio import mix_with_background, to_pcm16

pytestmark = pytest.mark.pinceptron_boards("esp32-emulator")

NAMESPACE_VARIABLE = "PINCEPTRON_TEST_NAMESPACE"
BROKER_ADDRESS = "192.0.2.1"  # reserved for documentation; the firmware keeps 127.0.0.1 to itself
ACCESS_POINT = "home", "correct-horse"
MIN_FREE_BYTES = 15 << 10
MIN_NETWORK_BYTES = 6000  # at any instant; frames in flight take up to 3 KB of the usual 11

# Prints the free bytes of the heap, and of ESP-IDF's last region, at a rising edge of pin 23.
HEAP_PROBE = b"""import esp32, gc, machine
machine.Pin(23, machine.Pin.IN).irq(lambda _: print(
    gc.collect(), 'free', gc.mem_free(), *esp32.idf_heap_info(esp32.HEAP_DATA)[-1][1:3]), 1)
"""
# An MPU-6050 whose FIFO has a triangle wave, on the axis that pins 4 and 5 select
MOCK_MPU6050 = b"""
import sys, time
class I2C:
    registers, pins, index, ms = bytearray(128), (machine.Pin(4, 1), machine.Pin(5, 1)), 0, 0
    def __init__(self, *_, **__): self.registers[0x75] = 0x68
    def writeto_mem(self, _, register, data):
        self.registers[register], self.ms = data[0], time.ticks_ms()
    def readfrom_mem(self, _, register, count):
        return bytes(self.registers[register:register + count])
    def readfrom_mem_into(self, _, register, data):
        data[0] = self.registers[register]
        if register == 0x72: data[0], data[1] = divmod((time.ticks_ms() - self.ms) // 10 * 6, 256)
        for start in range(0, len(data) * (register == 0x74), 6):
            self.index, self.ms = self.index + 1, self.ms + 10
            for offset in range(6): data[start + offset] = offset % 2 * (self.index * offset % 7)
            data[start + 2 * self.pins[0]() + 4 * self.pins[1]()] = 2 * abs(self.index % 22 - 11)
class Machine:
    I2C = SoftI2C = I2C
    def __getattr__(self, name): return getattr(machine, name)
sys.modules['machine'] = Machine()
"""


def run_in_namespace():
    require_emulator("esp32-emulator")
    find_mosquitto()
    setup = f"PATH=$PATH:/usr/sbin; ip link set lo up && ip address add {BROKER_ADDRESS} dev lo"
    if subprocess.run(["sh", "-c", f"unshare -n sh -c '{setup}'"], capture_output=True).returncode:
        pytest.skip("`unshare -n` or `ip` cannot create a network namespace here")
    command = ["unshare", "-n", "sh", "-c", f'{setup} && exec "$@"', "sh"]
    command += [sys.executable, "-m", "pytest", "-q", __file__]
    result = subprocess.run(
        command, env=os.environ | {NAMESPACE_VARIABLE: "1"}, capture_output=True, text=True
    )
    assert result.returncode == 0 and "skipped" not in result.stdout, result.stdout


if NAMESPACE_VARIABLE not in os.environ:

    @pytest.mark.timeout(2400)  # it runs every test below
    def test_in_a_network_namespace():
        run_in_namespace()


@pytest.fixture
def broker(board, tmp_path, monkeypatch):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    monkeypatch.setattr(Simulation, "network_mode", "nat")
    board.board.access_point = ACCESS_POINT
    board.set(23, 0)
    board.connect().files.write("boot.py", HEAP_PROBE)
    board.power_cycle()
    broker = Broker(tmp_path, BROKER_ADDRESS)
    yield broker
    broker.stop()


@pytest.fixture
def mqtt(broker):
    return Mqtt(broker.url, ACCESS_POINT[0], "board", ACCESS_POINT[1], PASSWORD)


def check_free_memory(board, min_heap_bytes=MIN_FREE_BYTES):
    for level in 1, 0:
        board.set(23, level)
        board.wait(0.1)
    sizes = re.findall(r"free (\d+) (\d+) (\d+)", board.printed)[-1]
    free_bytes, network_bytes, largest_block_bytes = map(int, sizes)
    assert free_bytes > MIN_FREE_BYTES
    assert free_bytes - largest_block_bytes > min_heap_bytes  # `mem_free` counts that block too
    assert network_bytes > MIN_NETWORK_BYTES


class TestInNamespace:
    __test__ = NAMESPACE_VARIABLE in os.environ

    def test_ten_words_are_recognized(self, board, broker, mqtt, unix_connection, monkeypatch):
        for index in range(10 - len(samples.WORD_FORMANTS)):
            formants = [(300 + 70 * index, 2400 - 250 * index), (750 - 70 * index, 900)]
            monkeypatch.setitem(samples.WORD_FORMANTS, f"word{index}", formants)
        table = samples.make_words(list(samples.WORD_FORMANTS), count=6)
        board.deploy(train(table, unix_connection).model, inputs="i2s26-25-33", mqtt=mqtt, wait_s=0)
        random = np.random.default_rng(1)
        word = samples.synthesize_word("hello", random)
        sound = mix_with_background([word], random, pause_s=3)  # for the noise floor to settle
        broker.wait_for_state(board, answer=None)
        board.start_waveform(33, (to_pcm16(sound).astype(int) + 32768).astype(np.uint16), 8000)
        broker.wait_for_state(board, answer="hello", faults=[])
        check_free_memory(board)

    def test_three_gestures_are_taught(self, board, broker, mqtt, monkeypatch):
        monkeypatch.setattr("pinceptron.deployment.mqtt._SIGNAL_PRESS_S", 0)  # so five windows
        board.connect().files.write("boot.py", HEAP_PROBE + MOCK_MPU6050)
        board.power_cycle()
        board.deploy(
            sensor="mpu6050",
            classes="x,y,z",
            rate=100,
            signals=Signals(window=50),
            mqtt=replace(mqtt, remote_teach=True),
            wait_s=0,
        )
        broker.wait_for_state(board, answer=None, faults=[])
        for index, label in enumerate("xyz"):
            board.set(4, index & 1)
            board.set(5, index >> 1)
            broker.publish("pinceptron/board/teach", f"{index} {1 + index}")
            broker.wait_for_state(board, teaching=label)
            broker.wait_for_state(board, teaching=None)
            if index:  # the first two presses share one restart
                broker.wait_until(board, lambda n=index: board.printed.count("soft reboot") == n)
                broker.wait_for_state(board, answer=label, faults=[])
                check_free_memory(board, min_heap_bytes=12 << 10)
        pulled = board.pull()
        assert pulled.is_cross_checked and len(pulled.examples) >= 3 * 4 * 50

    def test_a_sleeping_board_reports_only_news(self, board, broker, mqtt, monkeypatch):
        monkeypatch.setattr("pinceptron.deployment.sleep.AWAKE_AFTER_RESET_S", 1)
        door = Model.create("logistic", ["pin5"], classes=("shut", "open"), weights=[-1, 3])
        board.deploy(door, mqtt=mqtt, every="10s", wait_s=0)
        broker.wait_until(board, lambda: len(broker.get_entities()) == 3)
        broker.wait_until(board, lambda: board.printed.count("DEEPSLEEP_RESET") == 2)
        board.wait(2)
        board.set(5, 1)
        broker.wait_until(board, lambda: len(broker.get_states()) == 2)
        assert [state["answer"] for state in broker.get_states()] == ["shut", "open"]
        assert board.printed.count("DEEPSLEEP_RESET") == 4  # two wakes, and two reports
        assert len(broker.get_payloads("/config")) == 3

    def test_tls_works_after_a_restart_of_the_clock(self, board, broker, mqtt):
        gate = Model.create("perceptron", ["pin4", "pin5"], weights=[-1.5, 1, 1])
        options = replace(mqtt, url=broker.tls_url, ca_path=broker.enable_tls())
        with pytest.raises(InputError, match="cannot read adc4 while Wi-Fi is on"):
            board.deploy(inputs="adc4", teach="21,22", mqtt=options)
        board.deploy(gate, mqtt=options, wait_s=0)
        broker.wait_for_state(board, faults=[])
