"""A non-blocking MQTT 3.1.1 client that joins Wi-Fi, keeps one connection and reconnects.

It sends one packet at a time and awaits the acknowledgement. That detects a dead link, and keeps
unsent data from filling lwIP's memory, where a Pico W's write would block for 10 s.
"""

import json
import select
import socket
from time import ticks_add, ticks_diff, ticks_ms

from ...core.protocols import Settings
from ...core.viper import Any, const

_JOIN_TIMEOUT_MS = const(20_000)
_RESPONSE_TIMEOUT_MS = const(10_000)
_HANDSHAKE_TIMEOUT_MS = const(30_000)  # of TLS, most of which a Pico W spends computing
_PING_INTERVAL_MS = const(15_000)  # half the keep-alive time in CONNECT
_MAX_RETRY_DELAY_MS = const(30_000)
_REJOIN_FAILURE_COUNT = const(8)  # a Pico W may still report a link that it has lost
_BUFFER_BYTES = const(96)  # a longer incoming packet is discarded
_EINPROGRESS = (115, 119)  # in Linux and lwIP, and in ESP-IDF

# The first byte of each packet, and CONNECT's flags
_CONNECT = const(0x10)
_CONNACK = const(0x20)
_PUBLISH = const(0x30)  # with no flag: at QoS 0, and not from the broker's retained messages
_PUBLISH_RETAINED_QOS_1 = const(0x33)
_SUBSCRIBE = const(0x82)
_SUBACK = const(0x90)
_PINGREQ = const(0xC0)
_DISCONNECT = const(0xE0)
_CLEAN_SESSION = const(0x02)
_RETAINED_WILL = const(0x24)
_HAS_LOGIN = const(0xC0)


class MqttClient:
    """Connects as `settings`, a deployment's "mqtt" object, describe. Call `poll` every 50 ms.

    `tls` is what `start_network` has returned. `has_will` is whether the broker is to publish
    "offline" when the connection breaks.

    `is_ready` is whether a packet may be sent, and so also whether the broker has acknowledged the
    last one. `error` is why the last connection failed, until the next succeeds. `on_message`
    receives the payload of each message that is not a retained one.
    """

    def __init__(self, settings: Settings, tls: Any, has_will: bool = True):
        self._settings, self.tls, self._has_will = settings, tls, has_will
        self.is_connected = self.is_ready = False
        self.error: str | None = None
        self.on_message: Any = None
        self._socket: Any = None
        self._failure_count = 0  # since the last login
        self._buffer, self._retry_delay_ms = bytearray(_BUFFER_BYTES), 0
        self._steps = self._run_session()

    def poll(self):
        """Do the next step of connecting, sending or receiving."""
        try:
            next(self._steps)
        except Exception as error:
            self.reconnect(error)

    def reconnect(self, error: Exception):
        """Close the connection because of `error`, and open another after a growing delay."""
        self.close()
        self._failure_count += 1
        self.error = "%s: %s" % (self._failure, str(error) or repr(error))
        self._retry_delay_ms = min(2 * self._retry_delay_ms or 1000, _MAX_RETRY_DELAY_MS)
        self._steps = self._run_session()

    def publish(self, topic: "str | bytes", payload: bytes):
        """Send `payload` to `topic` as a retained message. This requires `is_ready`."""
        self._send_packet(_PUBLISH_RETAINED_QOS_1, _pack_string(topic) + b"\0\1" + payload)

    def publish_file(self, path: str) -> Any:
        """A generator that publishes a message of the file at `path` before each yield.

        Each message is a 16-bit size, a topic, a space and a payload. Resume it when `is_ready`.
        """
        offset = 0
        while True:
            with open(path, "rb") as stream:
                stream.seek(offset)
                size = int.from_bytes(stream.read(2), "big")
                if not size:
                    return
                self.publish(*stream.read(size).split(b" ", 1))
            offset += 2 + size
            yield

    def subscribe(self, topic: str):
        """Subscribe to `topic` at QoS 0, which is never redelivered. This requires `is_ready`."""
        self._send_packet(_SUBSCRIBE, b"\0\1" + _pack_string(topic) + b"\0")

    def disconnect(self):
        """Close the connection without the last will. This requires `is_ready`."""
        self._send_packet(_DISCONNECT, b"")
        self.close()

    def close(self):
        """Close the connection, so that the broker publishes the last will."""
        self.is_connected = self.is_ready = False
        stream, self._socket = self._socket, None
        if stream:
            stream.close()

    def _run_session(self) -> Any:
        self._set_timeout(self._retry_delay_ms)
        while ticks_diff(self._deadline_ms, ticks_ms()) > 0:
            yield
        settings, self._failure = self._settings, "cannot join Wi-Fi"
        with open(settings["credentials"]) as stream:
            ssid, key, *login = json.load(stream)
        station = yield from self._join_wifi(ssid, key)
        address = settings["host"]
        if address.strip("0123456789."):
            from .resolver import resolve_name

            self._failure = "cannot look up the broker"
            address = yield from resolve_name(address, station.ifconfig()[3])
        yield from self._open_socket(socket.getaddrinfo(address, settings["port"])[0][-1])
        topic = settings["topic"]
        will = [topic + "/availability", "offline"] if self._has_will else []
        fields = [topic.replace("/", "-")] + will + login
        flags = _CLEAN_SESSION | (_RETAINED_WILL if will else 0) | (_HAS_LOGIN if login else 0)
        header = b"\0\4MQTT\4" + bytes((flags, 0, 2 * _PING_INTERVAL_MS // 1000))
        self._send_packet(_CONNECT, header + b"".join([_pack_string(text) for text in fields]))
        if self.tls:
            self._set_timeout(_HANDSHAKE_TIMEOUT_MS)
        response = yield from self._read_bytes(4)
        if response[0] != _CONNACK:
            raise OSError("the response is not MQTT")
        if response[3]:
            self._failure = "the broker refuses the login"
            raise OSError("return code %d" % response[3])
        self._failure, self.error, self.is_connected = "lost the broker", None, True
        self._failure_count = 0
        self._mark_ready()
        while True:
            yield
            yield from self._receive_packet()

    def _join_wifi(self, ssid: str, key: str) -> Any:
        import network

        station = network.WLAN(network.STA_IF)
        if self._failure_count % _REJOIN_FAILURE_COUNT and station.isconnected():
            return station
        station.active(True)
        if self._failure_count:
            station.disconnect()  # an ESP32 refuses `connect` while it retries by itself
            yield
        station.connect(ssid, key)
        self._set_timeout(_JOIN_TIMEOUT_MS)
        yield
        while not station.isconnected():
            if ticks_diff(self._deadline_ms, ticks_ms()) < 0:
                raise OSError("status %d" % station.status())
            yield
        return station

    def _open_socket(self, address: Any) -> Any:
        self._failure = "cannot reach the broker"
        self._socket = stream = socket.socket()
        stream.setblocking(False)
        try:
            stream.connect(address)
        except OSError as error:
            if error.errno not in _EINPROGRESS:
                raise
        poller = select.poll()
        poller.register(stream, select.POLLOUT)
        self._set_timeout(_RESPONSE_TIMEOUT_MS)
        yield
        while not poller.poll(0):
            self._check_timeout()
            yield
        if self.tls:
            self._socket = self.tls.wrap_socket(stream)

    def _receive_packet(self) -> Any:
        header = (yield from self._read_bytes(1))[0]
        length = 0
        for shift in 0, 7, 14, 21:
            digit = (yield from self._read_bytes(1))[0]
            length |= (digit & 127) << shift
            if digit < 128:
                break
        if length > _BUFFER_BYTES:
            for offset in range(0, length, _BUFFER_BYTES):
                yield from self._read_bytes(min(_BUFFER_BYTES, length - offset))
                yield
            return
        body = yield from self._read_bytes(length)
        if header == _PUBLISH:
            self.on_message(body[2 + body[1] :])
        elif header == _SUBACK and body[2]:
            raise OSError("it refuses the subscription")
        elif header & 0xF0 != _PUBLISH:
            self._retry_delay_ms = 1000
            self._mark_ready()

    def _read_bytes(self, count: int) -> Any:
        """Return `count` bytes. While it waits for them, it sends and keeps the link alive."""
        data = b""
        while len(data) < count:
            if self._output:
                self._flush_output()
            size = self._socket.readinto(self._buffer, count - len(data))
            if size:
                data += self._buffer[:size]
                continue
            if size == 0:
                raise OSError("it closed the connection")
            self._check_timeout()
            yield
        return data

    def _send_packet(self, header: int, body: bytes):
        size = len(body)  # below 16,384
        prefix = (header, size) if size < 128 else (header, size & 127 | 128, size >> 7)
        self._output, self.is_ready = bytes(prefix) + body, False
        self._set_timeout(_RESPONSE_TIMEOUT_MS)
        self._flush_output()

    def _flush_output(self):
        self._output = self._output[self._socket.write(self._output) or 0 :]

    def _mark_ready(self):
        self.is_ready = True
        self._set_timeout(_PING_INTERVAL_MS)

    def _set_timeout(self, timeout_ms: int):
        self._deadline_ms = ticks_add(ticks_ms(), timeout_ms)

    def _check_timeout(self):
        if ticks_diff(self._deadline_ms, ticks_ms()) < 0:
            if not self.is_ready:
                raise OSError("timed out")
            self._send_packet(_PINGREQ, b"")


def _pack_string(text: "str | bytes") -> bytes:
    data = text.encode() if isinstance(text, str) else text
    return len(data).to_bytes(2, "big") + data
