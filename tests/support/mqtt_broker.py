"""mosquitto on loopback, and a subscriber that records all that it receives."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import time

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

USER, PASSWORD = "maker", 'pä55 "wörd"\\'
_TIMEOUT_S = 20


def find_mosquitto():
    program = shutil.which("mosquitto", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    return program or pytest.skip("mosquitto is not installed")


def create_certificate(directory, name, host=None):
    """Write `name`.pem and .key: an authority or, with `host`, a certificate signed by "ca"."""
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={host or name}"
    command += f" -keyout {name}.key -out {name}.pem"
    if host:
        command += f" -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:{host}"
        command += " -addext basicConstraints=CA:FALSE"
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory / f"{name}.pem"


class Broker:
    """Listens at `host` and requires a login. `messages` has each topic and payload received."""

    def __init__(self, directory, host="127.0.0.1"):
        self._program, self.directory, self.host = find_mosquitto(), directory, host
        with socket.create_server((host, 0)) as first, socket.create_server((host, 0)) as second:
            self.port, self.tls_port = first.getsockname()[1], second.getsockname()[1]
        self.url = f"mqtt://{USER}@{host}:{self.port}"
        self.tls_url = f"mqtts://{USER}@{host}:{self.tls_port}"
        command = ["mosquitto_passwd", "-c", "-b", directory / "passwords", USER, PASSWORD]
        subprocess.run(command, check=True)
        self._config = f"user {getpass.getuser()}\npassword_file passwords\nlog_dest file log\n"
        self._config += f"listener {self.port} {host}\nset_tcp_nodelay true\n"
        self.start()

    def enable_tls(self):
        """Restart with a TLS listener, and return the path of its authority's certificate."""
        ca_path = create_certificate(self.directory, "ca")
        create_certificate(self.directory, "broker", self.host)
        self._config += f"listener {self.tls_port} {self.host}\n"
        self._config += "certfile broker.pem\nkeyfile broker.key\n"
        self.stop()
        self.start()
        return ca_path

    def start(self):
        """Start with no retained message."""
        (self.directory / "broker.conf").write_text(self._config)
        self.process = subprocess.Popen([self._program, "-c", "broker.conf"], cwd=self.directory)
        self.messages = []
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        client.username_pw_set(USER, PASSWORD)
        client.on_message = lambda _, __, new: self.messages.append((new.topic, new.payload))
        deadline = time.monotonic() + _TIMEOUT_S
        while True:
            try:
                client.connect(self.host, self.port, keepalive=0xFFFF)
                break
            except ConnectionError:
                assert time.monotonic() < deadline, "mosquitto does not start"
                time.sleep(0.01)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        subscriptions = []
        client.on_subscribe = lambda *arguments: subscriptions.append(arguments)
        client.subscribe("#")
        while not subscriptions:
            assert not client.loop(1)

    def stop(self):
        self.process.kill()
        self.process.wait()
        self._client.disconnect()

    def publish(self, topic, payload, retain=False):
        """Return once the broker has forwarded the message."""
        message = self._client.publish(topic, payload, qos=1, retain=retain)
        while not message.is_published():
            assert not self._client.loop(1)

    def fetch_retained(self):
        """Return the retained payloads by topic, as a new subscriber receives them."""
        earlier, self.messages = self.messages, []
        self._client.subscribe("#")
        self.publish("$test/synchronize", "")
        retained, self.messages = dict(self.messages), earlier
        return retained

    def run_board(self, board, seconds):
        """Let `seconds` pass on `board`, with a round trip to the broker after each 0.1 s."""
        for _ in range(round(10 * seconds)):
            board.wait(0.1)
            self.publish("$test/synchronize", "")

    def wait_until(self, board, condition, timeout_s=_TIMEOUT_S):
        for _ in range(10 * timeout_s):
            if condition():
                return
            self.run_board(board, 0.1)
        raise AssertionError(f"timed out after {self.messages[-3:]} and {board.printed!r}")

    def wait_for_state(self, board, timeout_s=_TIMEOUT_S, **expected):
        """Wait until the board is online, and its last state has the `expected` items."""

        def has_state():
            is_online = self.get_payloads("/availability")[-1:] == [b"online"]
            return is_online and expected.items() <= self.get_states()[-1].items()

        self.wait_until(board, has_state, timeout_s)

    def get_payloads(self, topic_suffix):
        return [payload for topic, payload in self.messages if topic.endswith(topic_suffix)]

    def get_states(self):
        return [json.loads(payload) for payload in self.get_payloads("/state")]

    def get_entities(self):
        """Return the latest discovery payload of each entity that has not been removed."""
        latest = {topic: data for topic, data in self.messages if topic.endswith("/config")}
        return {topic: json.loads(data) for topic, data in latest.items() if data}

    def count_board_connections(self):
        return (self.directory / "log").read_text().count(" as pinceptron-")
