"""The C code that turns a model's sums into its result: a class and confidence, or a value."""

import math
import textwrap

import numpy as np

from pinceptron_device.core.formats import (
    CURVE_STEP_BITS,
    CURVES,
    PROBABILITY_ONE,
    REGRESSION,
    SUM_BITS,
    TERM_BITS,
)
from pinceptron_device.novelty.detector import UNKNOWN

from ...reference.activations import CURVE_END
from ..frozen_model import FrozenModel
from ..macros import render_c

_SLOPE_BITS = 29  # of the factor from a sum to an integer prediction
_PRECISE_STEP_BITS = 16  # of a formula's scaled target, which an integer prediction resolves


def format_array(declaration: str, items: list[str], attribute: str = "") -> str:
    """Return the definition of the array `declaration` with `items`, and any `attribute`."""
    lines = textwrap.indent(textwrap.fill(", ".join(items), 96, break_on_hyphens=False), "    ")
    return f"{declaration}[{len(items)}]{attribute and ' '}{attribute} = {{\n{lines}\n}};"


def format_constants(declaration: str, items: list[object]) -> str:
    """Return the definition of the constant array `declaration` with `items`, kept in flash."""
    return format_array(f"static const {declaration}", list(map(str, items)), "MODEL_FLASH")


def generate_classification(frozen: FrozenModel) -> str:
    """Return the code that gives the class that `frozen` predicts, and its confidence."""
    model, unit_count = frozen.model, frozen.config.layer_sizes[-1]
    if model.config.output <= REGRESSION:
        template = "margin"
    else:
        template = "stored" if frozen.config.output > REGRESSION else "curve"
    exponentials, sigmoids = np.frombuffer(CURVES, "<u2").reshape(2, -1).tolist()
    compute_confidence = render_c(
        f"c/{template}_confidence.h",
        unit_count=unit_count,
        sum_one=1 << SUM_BITS,
        table=format_constants("int32_t MODEL_curve", exponentials if unit_count > 1 else sigmoids),
        step_bits=CURVE_STEP_BITS,
        curve_end=CURVE_END,
    )
    return render_c(
        "c/classification.h",
        probability_one=PROBABILITY_ONE,
        compute_confidence=compute_confidence,
        unknown_index=model.labels.index(UNKNOWN) if model.can_reject else -2,
        output_index=frozen.output_index,
    )


def generate_regression(frozen: FrozenModel) -> str:
    """Return the code that converts the sum of `frozen` to the target's units."""
    centre, step, sum_bits = frozen.target_centre, frozen.target_step, frozen.model.sum_bits
    scale, sum_shift = step * 2**sum_bits, max(0, sum_bits - TERM_BITS)
    # The integer unit is finer than the model's step, unless predictions would then overflow.
    exponent = math.floor(math.log10(scale / 2 ** min(sum_bits, _PRECISE_STEP_BITS)))
    unit = 10.0 ** max(exponent, math.ceil(math.log10((abs(centre) + 8 * scale) / 2e9)))
    slope = round(step / unit * 2 ** (sum_shift + _SLOPE_BITS))
    return render_c(
        "c/regression.h",
        unit=unit,
        centre=f"{float(centre)!r}f",
        step=f"{step!r}f",
        sum_limit=min((1 << 62) // max(1, slope) << sum_shift, 1 << 62),
        sum_shift=sum_shift,
        slope=slope,
        intercept=round((centre / unit + 0.5) * 2**_SLOPE_BITS),
        slope_bits=_SLOPE_BITS,
    )
