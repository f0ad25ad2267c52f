# mypy: ignore-errors
"""`network` for the unix port. Every access point accepts it, and leads to the host's network."""

STA_IF = 0


class WLAN:
    _is_connected = False

    def __init__(self, interface: int = STA_IF) -> None:
        pass

    def active(self, is_active: bool) -> None:
        WLAN._is_connected &= is_active

    def connect(self, ssid: str, key: "str | None" = None) -> None:
        WLAN._is_connected = True

    def disconnect(self) -> None:
        WLAN._is_connected = False

    def isconnected(self) -> bool:
        return WLAN._is_connected

    def status(self) -> int:
        return 3 if WLAN._is_connected else 0  # as on a Pico W

    def ifconfig(self) -> "tuple[str, str, str, str]":
        with open("/etc/resolv.conf") as stream:
            servers = [line.split()[1] for line in stream if line.startswith("nameserver")]
        return "127.0.0.1", "255.0.0.0", "127.0.0.1", servers[0]
