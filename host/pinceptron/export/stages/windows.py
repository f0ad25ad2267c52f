"""Exports the feature extractor of a model that predicts from a window of readings."""

from pinceptron_device.core.manifest import FEATURES_MODULE
from pinceptron_device.motion import LAG
from pinceptron_device.window import get_frame_bits

from ..macros import Macros, render_c
from .rows import RowStage


class WindowStage(RowStage):
    template_directory = "windows"
    example_subscript = ""
    scales_features = True

    @property
    def constants(self) -> dict[str, int]:
        return {"LENGTH": self.config.length, "STRIDE": self.config.stride}

    @property
    def state_bytes(self) -> int:
        window = self.config
        ring_bytes = 2 * (2 * window.channels + 4) * window.length  # twice, while it is created
        # A kernel in a module of its own has scratch buffers.
        has_scratch = any(module != FEATURES_MODULE for module, *_ in window.get_kernel_specs())
        return ring_bytes + (16 << get_frame_bits(window.length) if has_scratch else 0)

    def generate_state(self) -> str:
        specs = self.config.get_kernel_specs()
        imports = "".join(f"from .{module} import {name}\n" for module, name, _, _ in specs)
        items = ", ".join(f"({name}, {count}, {argument})" for _, name, count, argument in specs)
        return imports + self.render("state.py", {"KERNEL_SPECS": f"[{items}]"})

    def render(self, template: str, macros: Macros) -> str:
        window = self.config
        macros = {**macros, "CHANNEL_COUNT": window.channels}
        parts = [super().render(template, macros)]
        if window.trigger and template in ("viper.py", "plain.py"):
            parts += [f"TRIGGER = {window.trigger}", f"_MOTION_LAG = {LAG}"]
            parts += [f"_HAS_REST_CLASS = {window.has_rest_class}"]
            parts += [super().render("trigger.py", macros)]
        return "\n".join(parts)

    def render_c_api(self) -> str:
        window, api = self.config, super().render_c_api()
        if not window.trigger:
            return api
        macros = {"trigger_level": window.trigger, "has_rest_class": int(window.has_rest_class)}
        return f"{api}\n{render_c('windows/trigger.h', motion_lag=LAG, **macros)}"
