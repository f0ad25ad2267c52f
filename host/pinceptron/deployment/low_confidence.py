"""A deployed board's low-confidence examples. Its uncertainty_sampler.py has the file's format."""

import zlib
from typing import Any

import numpy as np

from pinceptron_device.core.formats import PROBABILITY_ONE

from ..pipeline.extractors import FeatureExtractor
from ..reference import Floats
from .board_directory import BoardDirectory
from .plan import DeploymentPlan

_MAX_EXAMPLE_COUNT = 32
_MAX_BUFFER_BYTES = 8000  # bounds the board's heap for the examples


def plan_low_confidence_file(
    directory: BoardDirectory, plan: DeploymentPlan, is_continued: bool
) -> dict[str, Any] | None:
    """Return the "least_sure" of the settings for deploying `plan` to `directory`.

    The earlier file is kept for the same model, or if teaching `is_continued`. Returns None if
    there is nothing to label, or if a write to flash would delay the response to an edge.
    """
    model, wiring, extractor = plan.model, plan.wiring, plan.model.feature_extractor
    item_bytes = np.dtype(extractor.traits.buffer_dtype).itemsize
    example_bytes = extractor.length * len(extractor.channels) * item_bytes + 4
    is_polled = wiring.sensors or wiring.has_adc or extractor.traits.needs_fixed_rate
    if not (model.classes and is_polled) or example_bytes > _MAX_BUFFER_BYTES:
        return None
    checksum = None if wiring.teach else zlib.crc32(model.to_bytes())
    earlier = directory.settings.get("least_sure")
    if earlier and (is_continued or (checksum and earlier["model"] == checksum)):
        return dict(earlier)
    count = min(_MAX_EXAMPLE_COUNT, _MAX_BUFFER_BYTES // example_bytes)
    return {"path": directory.allocate_path("unsure", ".bin"), "count": count, "model": checksum}


def unpack_low_confidence_rows(
    data: bytes, count: int, extractor: FeatureExtractor
) -> list[Floats]:
    """Return the distinct examples in the file `data` of `count` slots, least confident first.

    Each row is one reading of `extractor`, so a window is several consecutive rows.
    """
    confidences, ring_offsets = np.frombuffer(data, "<u2", 2 * count).reshape(2, count)
    values = np.frombuffer(data, extractor.traits.buffer_dtype, offset=4 * count)
    slots = values.reshape(count, extractor.length, len(extractor.channels))
    examples = (
        extractor.decode_buffer(np.roll(slots[index], -int(ring_offsets[index])))
        for index in np.argsort(confidences, kind="stable")[: np.sum(confidences < PROBABILITY_ONE)]
    )
    distinct = {rows.tobytes(): rows for rows in examples}
    return [row for rows in distinct.values() for row in rows]
