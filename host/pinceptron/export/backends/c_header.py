"""The back end for a C header. docs/export.md describes what the header declares."""

import re
import string
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pinceptron_device.core.formats import (
    FACTOR_SHIFT,
    INPUT_BITS,
    INPUT_LIMIT,
    LOG_INPUT_LIMIT,
    PRODUCT_SHIFT,
    SLOPE_BITS,
    SUM_SHIFT,
    TERM_BITS,
    TERM_LIMIT,
)
from pinceptron_device.core.memory_map import Layer

from ...errors import InputError
from ...pipeline.regression import get_formula
from ...pipeline.scaling import Column
from ..fixed_point import choose_fraction_bits
from ..frozen_model import FrozenModel
from ..integer_scales import IntegerScale, compute_integer_scale
from ..macros import render_c
from ..portable import c_printer
from ..portable.lowered_model import LoweredModel
from ..viper_program import ViperProgram
from .base import SIGNATURE, Artifact, Backend
from .c_results import format_array, format_constants, generate_classification, generate_regression

_MAX_OFFSET = 1 << 61  # so that subtracting a column's offset cannot overflow int64_t
_AVR_POINTER_BYTES, _AVR_INT_BYTES, _SUM_BYTES = 2, 2, 8
_SHARED_NAMES = "COLUMNS|columns|FLASH|copy_constant|read_constant|fraction_bits"  # by outputs
_UNESCAPED_BYTES = (string.ascii_letters + string.digits + " _-+.,:()").encode()
_SCALE_FEATURES_PROTOTYPE = "static inline int32_t MODEL_scale_features(int32_t, int32_t);"


class _CProgram(ViperProgram):
    """Leaves the dense layers to templates/c/dense.h, which reads its factors from flash."""

    def _get_macros(self) -> dict[str, Any]:
        return super()._get_macros() | {"NEEDS_RANGE_CHECK": False}  # the header has no `classify`

    def _generate_forward(self, layer: int) -> str:
        fields = Layer.INPUTS, Layer.WIDTH, Layer.UNITS, Layer.BIASES, Layer.VALUES
        input_index, *arguments = (self._frozen.get_layer_field(layer, field) for field in fields)
        arguments[2] -= len(self._frozen.header)
        input_address = 2 * input_index if layer else "inputs"
        return f"_compute_sums({input_address}, {', '.join(map(str, arguments))})"

    def _format_memory(self, layers: list[Any]) -> str:
        return super()._format_memory([])


class CHeaderBackend(Backend):
    def __init__(self, path: Path, arch: str | None) -> None:
        super().__init__(path, arch)
        self.target = "C99"

    def check_request(self, *, has_board: bool) -> None:
        if self.arch or has_board:
            raise InputError(
                "A C header suits any board, and cannot be run here. Omit --arch and --board."
            )
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", self.path.stem):
            raise InputError(
                f"{self.path.stem!r} cannot begin a name in C. Use letters, digits and underscores."
            )

    def format_example_call(self, frozen: FrozenModel) -> str:
        return "predict(readings, outputs)" if frozen.outputs[1:] else frozen.stage.example_call

    def generate(self, frozen: FrozenModel) -> Artifact:
        model, stage, prefix = frozen.model, frozen.stage, f"{self.path.stem}_"
        has_several_outputs = len(frozen.outputs) > 1
        target_names = frozen.target_names if has_several_outputs else ()
        counts = {
            "COLUMNS": len(model.columns),
            **stage.constants,
            "LABELS": len(model.labels),
            "TARGETS": len(target_names),
        }
        call = self.format_example_call(frozen)
        head = [
            render_c("c/prologue.h", signature=SIGNATURE, title=frozen.title, example_call=call),
            *(f"#define MODEL_{name} {count}" for name, count in counts.items() if count),
        ]
        codes, memory_sizes = zip(*map(_generate_output, frozen.outputs), strict=True)
        code = "\n".join(
            [
                "\n" + render_c("c/flash.h"),
                _generate_fraction_bits(frozen) if stage.scales_readings else "",
                _join_outputs(codes) if has_several_outputs else codes[0],
                "#endif\n",
            ]
        )
        # The user's text is added after the prefix is replaced, so none of it is taken for code.
        texts = {"columns": model.columns, "labels": model.answer_names, "targets": target_names}
        parts = [
            "\n".join(head).replace("MODEL_", prefix),
            *(
                _format_strings(prefix + name, strings)
                for name, strings in texts.items()
                if strings
            ),
            code.replace("MODEL_", prefix),
        ]

        # Only an AVR copies names to RAM. The figure is for a program that uses them all.
        memory_bytes, int_count = sum(memory_sizes), code.count("static int MODEL_")
        names = [name.encode(errors="replace") for strings in texts.values() for name in strings]
        avr_bytes = sum(len(name) + 1 + _AVR_POINTER_BYTES for name in names)
        avr_bytes += _AVR_INT_BYTES * int_count
        avr_bytes += avr_bytes % 2  # the linker pads the section
        contents = "\n".join(parts).encode()
        return Artifact(contents, memory_bytes + avr_bytes, memory_bytes + 4 * int_count)


def _generate_fraction_bits(frozen: FrozenModel) -> str:
    """All outputs take the same readings, so each column gets the widest of their ranges."""
    choices = zip(*(choose_fraction_bits(output.model) for output in frozen.outputs), strict=True)
    table = format_constants("int32_t bits", list(map(min, choices)))
    return render_c("c/fraction_bits.h", table=textwrap.indent(table, "    "))


def _join_outputs(codes: Sequence[str]) -> str:
    """Give each of `codes` its own prefix, and add the functions that call them all."""
    renamed = [
        re.sub(f"MODEL_(?!{_SHARED_NAMES})", f"MODEL_output{index}_", code)
        for index, code in enumerate(codes)
    ]
    calls = {
        macro: "\n".join(
            f"    outputs[{index}] = MODEL_output{index}_predict{suffix}(readings);"
            for index in range(len(codes))
        )
        for macro, suffix in (("float_calls", ""), ("int_calls", "_int"), ("fixed_calls", "_fixed"))
    }
    return "\n".join([*renamed, render_c("c/outputs.h", **calls)])


def _generate_output(frozen: FrozenModel) -> tuple[str, int]:
    """Return the code of one output, up to its public functions, and its buffers' size in bytes."""
    model, lowered = frozen.model, LoweredModel(frozen, _CProgram)
    generate_sums = _generate_formula if model.is_precise else _generate_network
    parts = [
        "" if model.labels else "#define MODEL_NO_SUM (-9223372036854775807 - 1)",
        render_c("c/runtime.h"),
        *generate_sums(frozen, lowered),
        render_c("c/readings.h") if frozen.stage.scales_readings else "",
        generate_classification(frozen) if model.labels else generate_regression(frozen),
        frozen.stage.render_c_api(),
    ]
    return "\n".join(parts), _SUM_BYTES if model.is_precise else 4 * len(lowered.words)


def _generate_formula(frozen: FrozenModel, lowered: LoweredModel) -> list[str]:
    bias, *weights = frozen.model.weights.tolist()
    terms: list[object] = [
        f"{{{_format_column(log or (0, 0, 0))},{_format_column(column)},{low},{high},{weight}}}"
        for (log, column, low, high), weight in zip(get_formula(frozen.model), weights, strict=True)
    ]
    return [
        *(c_printer.format_function(each) + "\n" for each in lowered.logarithm_functions),
        render_c("c/scaling.h"),
        render_c(
            "c/formula.h",
            table=format_constants("MODEL_term MODEL_terms", terms),
            bias=bias << TERM_BITS - PRODUCT_SHIFT,
            log_input_limit=LOG_INPUT_LIMIT,
            term_limit=TERM_LIMIT,
            product_shift=PRODUCT_SHIFT,
        ),
    ]


def _generate_network(frozen: FrozenModel, lowered: LoweredModel) -> list[str]:
    factors = (frozen.network.weights >> FACTOR_SHIFT).tolist()
    return [
        f"#define MODEL_READING_ADDRESS {lowered.reading_address}",
        format_constants("int32_t MODEL_factors", factors),
        format_array("static int32_t MODEL_memory", list(map(str, lowered.words))),
        render_c("c/memory.h"),
        render_c("c/dense.h", input_bits=INPUT_BITS, sum_shift=SUM_SHIFT),
        _SCALE_FEATURES_PROTOTYPE if lowered.feature_scales else "",
        *(c_printer.format_function(function) + "\n" for function in lowered.functions),
        *(_generate_scaling(frozen, lowered) if frozen.stage.scales_readings else []),
        ""
        if frozen.model.labels
        else render_c("c/network_sum.h", output_index=frozen.output_index),
    ]


def _generate_scaling(frozen: FrozenModel, lowered: LoweredModel) -> list[str]:
    """Return the code that scales readings and features to the network's inputs."""
    indices = range(max(lowered.log_scales, default=0) + 1)  # C has no empty array
    tables = {
        "channel_scales": lowered.channel_scales,
        "log_scales": [lowered.log_scales.get(index, (0, 0, 0)) for index in indices],
        "feature_scales": lowered.feature_scales,
    }
    limits = {"input_limit": INPUT_LIMIT, "log_input_limit": LOG_INPUT_LIMIT}
    feature_scaling = render_c("c/feature_scaling.h", input_count=frozen.config.inputs, **limits)
    return [
        f"#define MODEL_LOG_SCALE_COUNT {max(lowered.log_scales, default=-1) + 1}",
        render_c("c/scaling.h"),
        *(
            format_constants(f"MODEL_column MODEL_{name}", list(map(_format_column, columns)))
            for name, columns in tables.items()
            if columns
        ),
        "\n" + render_c("c/channels.h", **limits),
        _generate_integer_scaling(lowered),
        feature_scaling if lowered.feature_scales else "",
    ]


def _generate_integer_scaling(lowered: LoweredModel) -> str:
    scales = (
        IntegerScale() if index in lowered.log_scales else compute_integer_scale(column)
        for index, column in enumerate(lowered.channel_scales)
    )
    items = [f"{{{','.join(map(str, scale))}}}" for scale in scales]
    table = format_array("static const MODEL_integer_scale MODEL_integer_scales", items)
    return render_c("c/integer_scaling.h", table=table, slope_bits=SLOPE_BITS)


def _format_column(column: Column) -> str:
    gain, shift, offset = column
    if abs(offset) >= _MAX_OFFSET:
        raise InputError("A column lies too far from 0 for C. Subtract its mean, and train again.")
    return f"{{{gain},{shift},{offset}}}"


def _format_strings(name: str, texts: tuple[str, ...]) -> str:
    """Escape every byte but a letter, a digit or the like in octal, so that text stays a string."""

    def format_literal(text: str) -> str:
        data = text.encode(errors="replace")
        escaped = (chr(byte) if byte in _UNESCAPED_BYTES else f"\\{byte:03o}" for byte in data)
        return f'    "{"".join(escaped)}",\n'

    literals = "".join(map(format_literal, texts))
    return f"static const char *const {name}[] = {{\n{literals}}};"
