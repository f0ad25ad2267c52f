"""TLS for the MQTT client, with the broker's certificate and name verified."""

import machine
import tls

from ...core.protocols import Settings
from ...core.viper import Any

_UTC_TIME = b"\x17\x0d"  # DER's tag and length; a certificate's first such field is its notBefore


class TlsContext:
    """Trusts the DER certificate that `settings`, a deployment's "mqtt" object, name.

    A board's clock restarts years in the past, when no certificate is valid yet. So it is advanced
    to the time of the deployment, and to the start of any newer certificate that the broker shows.
    That one is then accepted at the next attempt, if its signature and name are right.
    """

    def __init__(self, settings: Settings):
        self._settings = settings
        self._context: Any = tls.SSLContext(tls.PROTOCOL_TLS_CLIENT)
        self._context.verify_mode = tls.CERT_REQUIRED
        self._context.verify_callback = _advance_clock_to_certificate
        with open(settings["certificate"], "rb") as stream:
            self._context.load_verify_locations(stream.read())
        _advance_clock(settings["time"])

    def wrap_socket(self, stream: Any) -> Any:
        """Return the socket `stream` with TLS. The first reads and writes do the handshake."""
        return self._context.wrap_socket(
            stream, server_hostname=self._settings["host"], do_handshake_on_connect=False
        )


def _advance_clock_to_certificate(certificate: memoryview, _: int) -> int:
    data = bytes(certificate)
    start = data.find(_UTC_TIME) + len(_UTC_TIME)
    digits = data[start : start + 12]
    if digits.isdigit() and digits < b"50":  # later years stand for the 20th century
        fields = [int(digits[offset : offset + 2].decode()) for offset in range(0, 12, 2)]
        _advance_clock([2000 + fields[0]] + fields[1:])
    return 0  # which leaves the result of the verification as it is


def _advance_clock(utc: "list[int]"):
    """`utc` is the year, month, day, hour, minute and second."""
    clock: Any = machine.RTC()
    now = list(clock.datetime())
    if now[:3] + now[4:7] < utc:
        clock.datetime(tuple(utc[:3] + [0] + utc[3:] + [0]))
