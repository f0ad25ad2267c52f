"""Proxies for the device modules whose functions `Connection.call` runs.

The host cannot import those modules, so at run time a function is only its qualified name. The
type checker sees the real modules, and checks each call against the device's own signature.
"""

from typing import TYPE_CHECKING

__all__ = ["rpc_check", "rpc_pins", "rpc_sensors", "rpc_train"]

if TYPE_CHECKING:
    from pinceptron_device.link import rpc_check, rpc_pins, rpc_sensors, rpc_train
else:

    class _ModuleProxy(str):
        def __getattr__(self, function_name: str) -> str:
            return f"{self}.{function_name}"

    rpc_check, rpc_pins, rpc_sensors, rpc_train = map(_ModuleProxy, __all__)
