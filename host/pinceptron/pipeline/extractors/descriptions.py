"""Describes a network's inputs in words that mean something to a user."""

from pinceptron_device.window import Window, compute_band_edges, get_frame_bits

from .base import FeatureExtractor

# The meaning of each window feature whose name does not tell it.
_MEANINGS = {
    "spread": "amplitude",
    "change": "step between readings",
    "crossings": "frequency of swings",
}


def describe_features(extractor: FeatureExtractor) -> tuple[str, ...] | None:
    """Return `describe_inputs` for `extractor`, or None for sound, whose features have no names."""
    config = extractor.config
    has_names = not config or isinstance(config, Window)
    return describe_inputs(extractor.channels, config) if has_names else None


def describe_inputs(channels: tuple[str, ...], window: Window | None) -> tuple[str, ...]:
    """Return a description of each feature of `window` on `channels`, or else `channels`."""
    if not window:
        return channels
    labels = []
    for feature, part_count in window.layout:
        for part in range(part_count):
            label = feature.format_label(part) if feature.format_label else feature.name
            meaning = _describe_feature(window, feature.name, part, part_count)
            labels.append(f"{label} ({meaning})" if meaning else label)
    return tuple(
        f"{channel} {label.format(next=next_channel)}"
        for channel, next_channel in zip(channels, channels[1:] + channels[:1], strict=True)
        for label in labels
    )


def _describe_feature(window: Window, name: str, part: int, part_count: int) -> str | None:
    if name == "shape":
        return f"level in part {part + 1} of {part_count}"
    if name == "spectrum":
        peak = compute_band_edges(window.length, part_count)[part + 1]
        period = (256 << get_frame_bits(window.length)) / peak
    elif name == "bands":
        period = 4 << part
    else:
        return _MEANINGS.get(name)
    if window.rate:
        return f"strength near {window.rate / period:.3g} Hz"
    return f"strength at a period of {period:.3g} readings"
