"""`deploy --mqtt` on the unix port, against mosquitto on loopback."""

import json
import re
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

import numpy as np
import pytest
from jinja2 import Template

from pinceptron.errors import InputError
from pinceptron.model import Model
from pinceptron.pins import Mqtt, deploy, watch
from support.mqtt_broker import PASSWORD, USER, Broker, create_certificate

pytestmark = pytest.mark.pinceptron_boards("unix")

DOOR = Model.create("logistic", ["pin2"], classes=("shut", '{{ öffen }} "#"'), weights=[-1, 3])
SHUT, OPEN = DOOR.classes
WIFI_PASSWORD = "correct horse"
TEACH_TOPIC = "pinceptron/door/teach"

# A `network` whose access point is up while pin 7 is low, and whose DNS server is the test's.
MOCK_NETWORK = """
from machine import Pin
from pinceptron_device import resolver
resolver.DNS_PORT, resolver.MDNS_ADDRESS = {port}, ('127.0.0.1', {port})
STA_IF = 0
class WLAN:
    has_joined = False
    def __init__(self, _): pass
    def active(self, _): pass
    def disconnect(self): print('left the network')
    def connect(self, *login): WLAN.has_joined = login == ('home', {password!r})
    def isconnected(self):
        WLAN.has_joined &= not Pin(7)()
        return WLAN.has_joined
    def status(self): return -3
    def ifconfig(self): return 0, 0, 0, '127.0.0.1'
"""
# Added to that, it makes the first steps of a TLS handshake as slow as they can be on a Pico W.
SLOW_HANDSHAKE = """
import time
from pinceptron_device.mqtt_client import MqttClient
delays_s, flush_output = {delays_s}, MqttClient._flush_output
def flush_slowly(client):
    time.skip_real_time(delays_s.pop(0) if delays_s else 0)
    flush_output(client)
MqttClient._flush_output = flush_slowly
"""


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path)
    yield broker
    broker.stop()


@pytest.fixture
def mqtt(broker):
    return Mqtt(broker.url, "home", "door", WIFI_PASSWORD, PASSWORD)


@pytest.fixture
def dns_socket(board):
    """The socket of the DNS and mDNS server of a board with MOCK_NETWORK."""
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(20)
        source = MOCK_NETWORK.format(port=server.getsockname()[1], password=WIFI_PASSWORD)
        (board.board.storage / "lib/network.py").write_text(source)
        yield server


def answer_query(server):
    """Respond with a CNAME and then an A record, with compressed names. Return the question."""
    query, address = server.recvfrom(512)
    cname = struct.pack(">HHHIH", 0xC00C, 5, 1, 60, 4) + b"\1x\xc0\x0c"
    record = b"\1x\xc0\x0c" + struct.pack(">HHIH4B", 1, 1, 60, 4, 127, 0, 0, 1)
    header = query[:2] + struct.pack(">5H", 0x8180, 1, 2, 0, 0)
    server.sendto(header + query[12:] + cname + record, address)
    return query[12:-4]


def render_entities(broker):
    """Return each entity's state by its name, as Home Assistant's templates give it."""
    return {
        config["name"]: Template(config["value_template"]).render(
            value_json=json.loads(broker.get_payloads(config["state_topic"])[-1])
        )
        for config in broker.get_entities().values()
        if "state_topic" in config
    }


def get_faults(board):
    return next(watch(board.board)).faults


def assert_outputs_follow(board, seconds):
    for index in range(2 * seconds):
        board.set(2, index % 2)
        board.expect(15, index % 2, within_s=0.03)
        board.wait(0.5)


def test_one_connection_carries_discovery_state_and_last_will(board, broker, mqtt):
    name = 'Tür/1 "+#" {{ x }}'
    result = board.deploy(DOOR, mqtt=replace(mqtt, name=name), wait_s=0)
    assert re.fullmatch(r"pinceptron/[\w-]+", result.mqtt_topic, re.ASCII)
    broker.wait_for_state(board, answer=SHUT)
    assert render_entities(broker) == {"Answer": SHUT, "Confidence": "73", "Fault": "OFF"}
    board.set(2, 1)
    broker.wait_for_state(board, answer=OPEN, timeout_s=1)
    assert render_entities(broker) == {"Answer": OPEN, "Confidence": "88", "Fault": "OFF"}

    entities = broker.get_entities()
    assert len({config["unique_id"] for config in entities.values()}) == len(entities)
    for topic, config in entities.items():
        assert re.fullmatch(r"homeassistant/\w+/[\w-]+/[\w-]+/config", topic, re.ASCII)
        assert config["device"] == {"identifiers": [result.mqtt_topic], "name": name}
        assert broker.get_payloads(config["availability_topic"]) == [b"online"]
    assert broker.fetch_retained() == dict(broker.messages)  # for Home Assistant's next start
    board.connect()
    broker.wait_until(board, lambda: broker.get_payloads("/availability")[-1] == b"offline")
    assert (len(broker.get_payloads("/config")), len(broker.get_states())) == (3, 2)
    assert broker.count_board_connections() == 2  # the first is deploy's trial


def test_numbers_are_limited_by_deadband_and_interval(board, broker, mqtt, tmp_path):
    (tmp_path / "hook.py").write_text("def on_change(answer): print(answer)")
    (tmp_path / "s.py").write_text(
        "from machine import Pin\nlevel = 0\ndef read():\n global level\n"
        " level = level + 1 if Pin(5)() else level ^ 1\n if Pin(6)(): raise OSError(5)\n"
        " return level / 1000"
    )
    model = Model.create("adaline", ["level"], regress=True, weights=[0, 1])
    options = {"sensor": tmp_path / "s.py", "on_change": tmp_path / "hook.py"}
    board.deploy(model, mqtt=mqtt, span=(0, 1), wait_s=0, **options)
    broker.wait_for_state(board)
    for is_rising, expected_count in (0, 1), (1, 5):
        board.set(5, is_rising)
        broker.run_board(board, 3.8)
        assert len(broker.get_states()) == len(board.printed.split()) == expected_count
    board.set(6, 1)
    broker.wait_for_state(board, answer=None, faults=["OSError(5,)"], timeout_s=2)
    assert list(render_entities(broker).values()) == ["None", "ON"]


def test_each_output_has_an_entity_and_its_noise_as_deadband(board, broker, mqtt):
    levels = np.linspace(0, 65535, 40)
    noise = 200 * (-1) ** np.arange(40)
    outputs = [Model.create("adaline", ["adc26"], regress=True) for _ in range(2)]
    for output, sign in zip(outputs, (1, -1), strict=True):
        output.fit(levels[:, None], sign * levels + 10 * noise)
    names = "up", "down"
    model = Model.join_outputs([replace(m, target=n) for m, n in zip(outputs, names, strict=True)])
    for fraction, expected in (0.5, 32768), (0.52, 32768), (0.55, 36044):
        board.set_analog(26, fraction)
        if not broker.messages:
            board.deploy(model, mqtt=mqtt, wait_s=0)
        broker.run_board(board, 2)
        states = render_entities(broker)
        assert [float(states[name]) for name in names] == pytest.approx([expected, -expected], 0.01)


@pytest.mark.parametrize("failure", ["exits", "hangs", "router"])
def test_decisions_continue_and_the_board_reconnects(board, broker, mqtt, dns_socket, failure):
    board.deploy(DOOR, outputs=15, rate=100, mqtt=mqtt, wait_s=0)
    broker.wait_for_state(board)
    board.set(7, failure == "router")
    broker.process.send_signal(signal.SIGSTOP if failure == "hangs" else signal.SIGKILL)
    assert_outputs_follow(board, 24)
    status = next(watch(board.board))
    expected = {"exits": "cannot reach", "hangs": "timed out", "router": "cannot join Wi-Fi"}
    assert expected[failure] in status.faults[0] and status.uptime_s >= 24
    broker.stop()
    broker.start()
    board.set(7, 0)
    broker.wait_for_state(board, answer=OPEN, faults=[], timeout_s=60)
    assert len(broker.get_entities()) == 3


def test_repeated_failures_rejoin_a_network_that_seems_up(board, broker, mqtt, dns_socket):
    board.deploy(DOOR, rate=10, mqtt=mqtt, wait_s=0)
    broker.wait_for_state(board)
    broker.stop()
    board.wait(60)
    assert "left the network" not in board.printed
    board.wait(120)
    assert board.printed.count("left the network") == 1


@pytest.mark.parametrize("host", ["broker.example", "homeassistant.local"])
def test_a_silent_name_server_delays_no_decision(board, broker, mqtt, dns_socket, host):
    options = replace(mqtt, url=broker.url.replace(broker.host, host))
    with ThreadPoolExecutor(1) as executor:
        question = executor.submit(answer_query, dns_socket)
        board.deploy(DOOR, outputs=15, rate=100, mqtt=options, wait_s=0.1)
    assert re.findall(rb"[a-z]+", question.result()) == host.encode().split(b".")
    assert_outputs_follow(board, 13)
    assert get_faults(board) == ["cannot look up the broker: no response"]
    dns_socket.setblocking(False)
    for _ in range(40):
        with suppress(BlockingIOError):
            answer_query(dns_socket)
        board.wait(0.1)
    broker.wait_for_state(board, faults=[])


def test_remote_teaching_ignores_retained_and_repeated_messages(board, broker, mqtt):
    def count_presses(*payloads, retain=False):
        start = len(broker.get_states())
        for payload in payloads:
            broker.publish(TEACH_TOPIC, payload, retain)
        broker.run_board(board, 4.5)
        return sum(state["teaching"] is not None for state in broker.get_states()[start:])

    broker.publish(TEACH_TOPIC, "0 1", retain=True)
    options = replace(mqtt, remote_teach=True)
    board.deploy(inputs="2", classes=DOOR.classes, mqtt=options, wait_s=0)
    broker.wait_for_state(board, answer=None)
    assert render_entities(broker)["Answer"] == "None"
    assert not count_presses("", "PRESS", "2 5", "-1 5", "0 1 2", b"\xff \xfe", "0 " + "9" * 999)
    buttons = {config["name"]: config for config in broker.get_entities().values()}
    for level, label in enumerate(DOOR.classes):
        board.set(2, level)
        assert buttons[f"Teach {label}"]["command_topic"] == TEACH_TOPIC
        template = Template(buttons[f"Teach {label}"]["command_template"])
        payload = template.render(now=partial(datetime, 2030, 1, 1 + level))
        assert count_presses(payload, payload, retain=True) == 1
    assert not count_presses(payload, "0 1767225600000")
    board.power_cycle(0)
    broker.wait_until(board, lambda: len(broker.get_payloads("/availability")) == 3)
    assert not count_presses(payload)
    for level, label in enumerate(DOOR.classes):
        board.set(2, level)
        broker.wait_for_state(board, answer=label, faults=[])
    assert board.pull().is_cross_checked

    board.deploy(inputs="2", teach="10,11", classes=DOOR.classes, mqtt=mqtt, wait_s=0)
    broker.wait_until(board, lambda: len(broker.get_entities()) == 3)
    broker.wait_for_state(board, answer=OPEN)
    assert not count_presses("0 9999999999")


def test_tls_verifies_the_broker(board, broker, mqtt, monkeypatch):
    ca_path, options = broker.enable_tls(), replace(mqtt, url=broker.tls_url)
    with pytest.raises(InputError, match=r"not trusted.*--mqtt-ca"):
        board.deploy(DOOR, mqtt=options)
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_path))
    board.deploy(DOOR, mqtt=options, wait_s=0)
    broker.wait_for_state(board, answer=SHUT)

    create_certificate(broker.directory, "ca")
    create_certificate(broker.directory, "broker", broker.host)
    broker.stop()
    broker.start()
    broker.run_board(board, 3)
    assert "not correctly signed" in get_faults(board)[0] and not broker.messages


def test_a_slow_handshake_is_refused_only_if_a_step_nears_the_watchdog(
    board, broker, mqtt, dns_socket
):
    options = replace(mqtt, url=broker.tls_url, ca_path=broker.enable_tls())
    path = board.board.storage / "lib/network.py"
    source = path.read_text()
    path.write_text(source + SLOW_HANDSHAKE.format(delays_s=[8]))
    with pytest.raises(InputError, match=r"TLS computes for 8 s.*RSA"):
        board.deploy(DOOR, mqtt=options, wait_s=0)
    path.write_text(source + SLOW_HANDSHAKE.format(delays_s=[6, 0, 6]))
    assert board.deploy(DOOR, mqtt=options, wait_s=0).mqtt_topic == "pinceptron/door"


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"password": "wrong"}, "refuses the login.*Check the user"), (None, "cannot reach")],
)
def test_a_failed_connection_keeps_the_earlier_program(board, broker, mqtt, changes, message):
    board.deploy(DOOR, outputs=15, wait_s=0)
    paths = sorted((board.board.storage / "pinceptron").iterdir())
    if not changes:
        broker.stop()
    with pytest.raises(InputError, match=message):
        board.deploy(DOOR, mqtt=replace(mqtt, **changes or {}))
    assert sorted((board.board.storage / "pinceptron").iterdir()) == paths


def test_passwords_are_only_in_the_boards_credentials_file(cli, broker, tmp_path, monkeypatch):
    def find_secrets():
        files = (path for path in tmp_path.rglob("*") if path.is_file())
        return [path.name for path in files if re.search(b"horse|55 ", path.read_bytes()[:999])]

    DOOR.save(tmp_path / "door.model")
    command = "deploy", "door.model", "--board", "unix", "--mqtt", broker.url, "--wifi", "home"
    assert "--name" in cli(*command, status=2).stderr
    command += "--name", "door"
    assert "PINCEPTRON_WIFI_PASSWORD" in cli(*command, status=2).stderr
    monkeypatch.setenv("PINCEPTRON_WIFI_PASSWORD", WIFI_PASSWORD)
    monkeypatch.setenv("PINCEPTRON_MQTT_PASSWORD", PASSWORD)
    results = [cli(*command), cli(*command, "--json")]
    assert "pinceptron/door/state" in results[0].stdout
    results.append(cli("pull", "--board", "unix", "-o", "pulled.model"))
    (name,) = find_secrets()
    results.append(cli("pull", "--board", "unix", "--from", f"pinceptron/{name}", status=2))
    assert name.startswith("credentials") and not re.search("horse|55 ", str(results))
    cli("deploy", "--undo", "--board", "unix")
    assert not find_secrets()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"url": f"mqtt://{USER}:horse@127.0.0.1"}, "must not contain a password"),
        ({"url": f"{USER}:ho/@rse@127.0.0.1"}, "must not contain a password"),
        ({"url": "127.0.0.1"}, "takes mqtt://"),
        ({"url": "mqtt://127.0.0.1:99999"}, "takes mqtt://"),
        ({"url": "mqtt://127.0.0.256"}, "takes mqtt://"),
        ({"url": "mqtt://127.0.0.1"}, "needs a user"),
        ({"name": "a\nb"}, "--name"),
        ({"wifi": "ü" * 17}, "--wifi"),
        ({"wifi_password": "horse"}, "8 to 64"),
        ({"ca_path": "ca.pem"}, "mqtts://"),
    ],
)
def test_invalid_options_are_rejected_without_quoting_a_password(unix_connection, changes, message):
    options = Mqtt(f"mqtt://{USER}@127.0.0.1:1", "home", "door", WIFI_PASSWORD, "horse")
    with pytest.raises(InputError, match=message) as error:
        deploy(DOOR, unix_connection, mqtt=replace(options, **changes))
    assert "horse" not in f"{error.value} {options}"


def test_a_board_without_wifi_is_refused(pico_connection, mqtt):
    with pytest.raises(InputError, match=r"has no Wi-Fi.*Pico W"):
        deploy(DOOR, pico_connection, mqtt=mqtt)
