"""Non-blocking DNS and mDNS. `getaddrinfo` would block for longer than the watchdog's timeout."""

import os
import socket
from time import ticks_diff, ticks_ms

from ...core.viper import Any, const

DNS_PORT = 53
MDNS_ADDRESS = "224.0.0.251", 5353  # which answers by unicast a query from another port

_ATTEMPT_COUNT = const(3)
_ATTEMPT_TIMEOUT_MS = const(2000)
_HEADER_BYTES = const(12)
_TYPE_A = b"\0\1"


def resolve_name(name: str, dns_server: str) -> Any:
    """A generator that yields while it waits, and returns the IPv4 address of `name` as text.

    It asks the address `dns_server`. A name in .local goes to mDNS first, since routers may also
    serve that domain.
    """
    servers = [MDNS_ADDRESS] * name.endswith(".local") + [(dns_server, DNS_PORT)]
    labels = b"".join([bytes((len(label),)) + label for label in name.encode().split(b".")])
    # The header asks one question, with recursion.
    query = os.urandom(2) + b"\1\0\0\1\0\0\0\0\0\0" + labels + b"\0" + _TYPE_A + b"\0\1"
    reason = "no response"
    for server in servers * _ATTEMPT_COUNT:
        stream: Any = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            stream.setblocking(False)
            stream.sendto(query, socket.getaddrinfo(*server)[0][-1])
            start_ms = ticks_ms()
            while ticks_diff(ticks_ms(), start_ms) < _ATTEMPT_TIMEOUT_MS:
                yield
                try:
                    response = stream.recv(512)
                except OSError:  # nothing has arrived
                    continue
                if response[:2] == query[:2]:
                    if address := _find_address(response):
                        return address
                    reason = "unknown name"
                    break
        finally:
            stream.close()
    raise OSError(reason)


def _find_address(response: bytes) -> "str | None":
    """Return the first A record among the answers of `response`."""
    offset = _HEADER_BYTES
    for _ in range(response[5]):
        offset = _skip_name(response, offset) + 4  # a question's type and class
    for _ in range(response[7]):
        offset = _skip_name(response, offset) + 10  # an answer's type, class, TTL and length
        if response[offset - 10 : offset - 8] == _TYPE_A:
            return "%d.%d.%d.%d" % tuple(response[offset : offset + 4])
        offset += response[offset - 2] << 8 | response[offset - 1]
    return None


def _skip_name(response: bytes, offset: int) -> int:
    while 0 < response[offset] < 0xC0:
        offset += 1 + response[offset]
    return offset + (2 if response[offset] else 1)  # a compression pointer, or the root label
