"""A deployment's Wi-Fi and MQTT options, and the settings and files that they become.

No message here quotes a password, or a URL, which may contain one.
"""

import ipaddress
import json
import os
import re
import socket
import ssl
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from pinceptron_device.gpio.chips import parse_pin

from ..acquisition.wiring import Wiring
from ..boards.connection import Connection
from ..boards.rpc import rpc_pins
from ..errors import InputError
from ..model import Model
from .discovery import create_discovery_messages, pack_discovery_file

WIFI_PASSWORD_VARIABLE = "PINCEPTRON_WIFI_PASSWORD"
BROKER_PASSWORD_VARIABLE = "PINCEPTRON_MQTT_PASSWORD"

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_HOST_NAME = re.compile(r"(?:[\w-]{1,63}\.)*[\w-]{1,63}", re.ASCII)
_MAX_ID_LENGTH = 32  # so that a teaching message fits the board's receive buffer
_MAX_NAME_LENGTH = 100
_MAX_LOGIN_BYTES = 1024  # of a user name or a password
_MAX_SSID_BYTES = 32
_TLS_TIMEOUT_S = 10
_HAS_WIFI = """try:result=hasattr(__import__('network'),'WLAN')
except ImportError:result=False"""

# The pins of ADC2, which Wi-Fi uses, and the remedy
_ADC2_PINS = {
    "ESP32": (range(28), "Use adc32 to adc39."),
    "ESP32S2": (range(11, 21), "Use adc1 to adc10."),
    "ESP32S3": (range(11, 21), "Use adc1 to adc10."),
}
# The remedy for each way in which a board's error begins
_HINTS = {
    "cannot join": "Check --wifi and its password. Most boards have only 2.4 GHz.",
    "cannot look up": "Check the broker's name, or give its IP address.",
    "the broker refuses": "Check the user in mqtt://USER@HOST, and its password.",
    "TLS computes": "Give the broker a chain of 2048-bit RSA certificates, or use an ESP32.",
}

# How long a remote press lasts
_ROW_PRESS_S = 2
_SIGNAL_PRESS_S = 10
_MIN_PRESS_WINDOWS = 5
_MAX_PRESS_S = 290  # a board takes a longer press for a stuck button


@dataclass(frozen=True)
class Mqtt:
    """Joins the network `wifi`, and reports to the broker at `url` as the device `name`.

    `url` is mqtt://[USER@]HOST[:PORT], or the same with mqtts:// for TLS. `wifi_password` ("" for
    an open network) and the USER's `password` default to the variables PINCEPTRON_WIFI_PASSWORD and
    PINCEPTRON_MQTT_PASSWORD. `ca_path` is a PEM file of the authorities to trust, by default this
    computer's. `remote_teach` adds a button for each class to Home Assistant.
    """

    url: str = field(repr=False)
    wifi: str
    name: str
    wifi_password: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    ca_path: Path | str | None = None
    remote_teach: bool = False


@dataclass(frozen=True)
class Broker:
    """The parts of a broker's URL."""

    host: str
    port: int
    user: str
    uses_tls: bool

    @classmethod
    def parse(cls, url: str) -> Self:
        """Return the broker at `url`, or raise InputError."""
        if re.match(r"(?:\w+://)?+[^:@]*:.*@", url):
            raise InputError(
                "--mqtt must not contain a password, which would stay in the shell's history. Give "
                f"mqtt://USER@HOST, and type the password or set {BROKER_PASSWORD_VARIABLE}."
            )
        with suppress(ValueError, KeyError):
            parts = urlsplit(url)
            host, port = parts.hostname or "", _DEFAULT_PORTS[parts.scheme]
            if not host.strip("0123456789."):
                ipaddress.IPv4Address(host)
            has_suffix = parts.path.strip("/") or parts.query or parts.fragment
            if _HOST_NAME.fullmatch(host) and not has_suffix and parts.port != 0:
                user = unquote(parts.username or "")
                return cls(host, parts.port or port, user, parts.scheme == "mqtts")
        raise InputError(
            "--mqtt takes mqtt://[USER@]HOST[:PORT], or mqtts:// for TLS. "
            "HOST is a name or an IPv4 address."
        )


@dataclass(frozen=True)
class MqttPlan:
    """Validated `options`. `credentials` and `certificate` are the contents of a board's files."""

    options: Mqtt
    broker: Broker
    credentials: bytes = field(repr=False)
    certificate: bytes | None

    @classmethod
    def from_options(cls, options: Mqtt) -> Self:
        """Validate `options`. For TLS this connects to the broker, to find its root certificate."""
        broker = Broker.parse(options.url)
        if not (0 < len(options.name.strip()) <= _MAX_NAME_LENGTH and options.name.isprintable()):
            raise InputError(f"--name takes 1 to {_MAX_NAME_LENGTH} printable characters.")
        if not 0 < len(_encode_text(options.wifi, "--wifi")) <= _MAX_SSID_BYTES:
            raise InputError(f"--wifi takes a network's name of 1 to {_MAX_SSID_BYTES} bytes.")
        if options.ca_path and not broker.uses_tls:
            raise InputError("--mqtt-ca applies to TLS. Give the broker as mqtts://HOST.")
        key = _resolve_password(options.wifi_password, WIFI_PASSWORD_VARIABLE)
        if len(_encode_text(key, "The Wi-Fi password")) not in (0, *range(8, 65)):
            raise InputError("A Wi-Fi password has 8 to 64 bytes, or none for an open network.")
        login = []
        if broker.user:
            login = [broker.user, _resolve_password(options.password, BROKER_PASSWORD_VARIABLE)]
        elif options.password:
            raise InputError("The broker's password needs a user: give mqtt://USER@HOST.")
        if any(len(_encode_text(text, "The login")) > _MAX_LOGIN_BYTES for text in login):
            raise InputError(f"A user name or password has at most {_MAX_LOGIN_BYTES} bytes.")
        credentials = json.dumps([options.wifi, key, *login], ensure_ascii=False).encode()
        certificate = _fetch_root_certificate(broker, options.ca_path) if broker.uses_tls else None
        return cls(options, broker, credentials, certificate)

    @property
    def device_id(self) -> str:
        """The name as it stands in topics. If that loses a character, a checksum is appended."""
        name = self.options.name
        slug = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII)[:_MAX_ID_LENGTH]
        return name if slug == name else f"{slug[:23].strip('_')}-{zlib.crc32(name.encode()):08x}"

    @property
    def topic(self) -> str:
        """The prefix of the board's topics."""
        return f"pinceptron/{self.device_id}"

    def check(self, connection: Connection, wiring: Wiring) -> None:
        """Raise InputError unless the board of `connection` can use Wi-Fi beside `wiring`."""
        if not connection.repl.run(_HAS_WIFI):
            raise InputError(
                f"{connection.board.name} has no Wi-Fi ({connection.identity.machine}). Use a "
                "Pico W or an ESP32, with the firmware for that board, or omit --wifi and --mqtt."
            )
        chip_name = connection.call(rpc_pins.check_pins, (), (), ())
        shared_pins, hint = _ADC2_PINS.get(chip_name, ((), ""))
        for name in wiring.inputs:
            if name.startswith("adc") and parse_pin(name)[1] in shared_pins:
                raise InputError(f"The {chip_name} cannot read {name} while Wi-Fi is on. {hint}")

    def explain_failure(self, error: str) -> str:
        """Return the remedy for the `error` of a board's MqttClient."""
        if re.search("memory|ENOMEM|alloc", error, re.IGNORECASE):
            return (
                "It is out of memory. Use a smaller model"
                + ", or no TLS" * self.broker.uses_tls
                + "."
            )
        default = f"Check that it listens at {self.broker.host}:{self.broker.port}."
        return next((hint for start, hint in _HINTS.items() if error.startswith(start)), default)

    def to_settings(self, model: Model, rate: float | None) -> dict[str, Any]:
        """Return the settings' "mqtt", except for paths, for `model` at `rate` Hz."""
        extractor, press_s = model.feature_extractor, float(_ROW_PRESS_S)
        if extractor.traits.computes_features:
            window_s = extractor.length / rate if rate and extractor.traits.needs_fixed_rate else 0
            press_s = min(max(_SIGNAL_PRESS_S, _MIN_PRESS_WINDOWS * window_s), _MAX_PRESS_S)
        settings = {"host": self.broker.host, "port": self.broker.port, "topic": self.topic}
        settings["press_ms"] = round(1000 * press_s) * self.options.remote_teach
        return settings | ({"time": time.gmtime()[:6]} if self.certificate else {})

    def create_files(
        self, model: Model, button_count: int, discovery: bytes, expiry_s: int | None
    ) -> dict[str, bytes]:
        """Return the board's files by their key in the settings, for `model`.

        Its first `button_count` classes can be taught. `discovery` is the file that is replaced.
        `expiry_s` is the longest silence of a board that sleeps, and otherwise None.
        """
        output_names = [] if model.classes else [each.target or "Answer" for each in model.outputs]
        labels = model.classes[: button_count * self.options.remote_teach]
        messages = create_discovery_messages(
            self.options.name, self.device_id, output_names, labels, expiry_s
        )
        files = {
            "credentials": self.credentials,
            "discovery": pack_discovery_file(messages, discovery),
            "certificate": self.certificate,
            "press": b"0" if labels else None,
        }
        return {key: data for key, data in files.items() if data}


def _resolve_password(password: str | None, variable: str) -> str:
    if password is None and variable not in os.environ:
        raise InputError(f"A password is missing. Set {variable}, to nothing if there is none.")
    return os.environ[variable] if password is None else password


def _encode_text(text: str, description: str) -> bytes:
    try:
        return text.encode()
    except UnicodeError:
        raise InputError(f"{description} is not valid UTF-8. Type it again.") from None


def _fetch_root_certificate(broker: Broker, ca_path: Path | str | None) -> bytes:
    """Verify `broker`, and return in DER the root of its chain. A board has room for no more."""
    try:
        context = ssl.create_default_context(cafile=ca_path)
    except OSError as error:
        raise InputError(f"Cannot read PEM certificates from {ca_path}: {error}.") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # most private authorities omit key usage
    try:
        with (
            socket.create_connection((broker.host, broker.port), _TLS_TIMEOUT_S) as connection,
            context.wrap_socket(connection, server_hostname=broker.host) as tls_connection,
        ):
            return tls_connection.get_verified_chain()[-1]
    except ssl.SSLCertVerificationError as error:
        raise InputError(
            f"The certificate of {broker.host} is not trusted: {error.verify_message.rstrip('.')}. "
            "Use the name that it was issued for, and give a private authority with --mqtt-ca."
        ) from None
    except OSError as error:
        raise InputError(
            f"This computer cannot open TLS to {broker.host}:{broker.port} to check its "
            f"certificate ({error}). Check the address, and that the broker is running."
        ) from None
