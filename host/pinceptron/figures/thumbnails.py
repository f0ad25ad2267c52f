"""Small PNG previews of recordings, as data URLs."""

from base64 import b64encode
from collections.abc import Sequence
from functools import lru_cache
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from pinceptron_device.core.formats import DYNAMIC_RANGE

from ..pipeline.extractors.audio_clips import compute_clip_spectrogram
from ..reference import Floats
from .style import FOREGROUND, get_color

_SIZE = _WIDTH, _HEIGHT = 124, 80  # pixels, at twice the displayed size
_MAX_CHANNELS = 6  # more lines are unreadable at this size
_CACHE_SIZE = 1000  # thumbnails


def render_trace_thumbnails(recordings: Sequence[Floats]) -> list[str]:
    """Return a line plot of each of `recordings` (samples by channels), all on the same scales."""
    samples = np.vstack(recordings)
    lows, highs = samples.min(axis=0), samples.max(axis=0)
    # The scales are quantized, so that a new recording rarely invalidates the cached thumbnails.
    steps = 2 ** np.ceil(np.log2(np.where(highs > lows, highs - lows, 1))) / 8
    lows, highs = np.floor(lows / steps) * steps, (np.floor(highs / steps) + 1) * steps
    urls = []
    for rows in recordings:
        indices = np.linspace(0, len(rows) - 1, _WIDTH // 2).round().astype(int)
        y = (highs - rows[indices]) / (highs - lows) * (_HEIGHT - 8) + 4
        urls.append(_render_lines(tuple(map(bytes, y.T[:_MAX_CHANNELS].astype(np.uint8)))))
    return urls


def render_spectrogram_thumbnails(recordings: Sequence[Floats]) -> list[str]:
    """Return a spectrogram of each of `recordings`, which are columns of 16-bit audio samples."""
    return [_render_spectrogram(rows.astype(np.int16).tobytes()) for rows in recordings]


@lru_cache(_CACHE_SIZE)
def _render_spectrogram(pcm: bytes) -> str:
    energies = compute_clip_spectrogram(np.frombuffer(pcm, np.int16))
    pixels = (
        ((energies - energies.max() + DYNAMIC_RANGE).clip(0) * 255 // DYNAMIC_RANGE)
        .T[::-1]
        .astype(np.uint8)
    )
    image = ImageOps.colorize(Image.fromarray(pixels), "white", FOREGROUND, mid=get_color(0))
    return _encode_data_url(image)


@lru_cache(_CACHE_SIZE)
def _render_lines(y_by_channel: tuple[bytes, ...]) -> str:
    image = Image.new("RGB", _SIZE, "white")
    for channel, y in enumerate(y_by_channel):
        points = list(zip(range(0, _WIDTH, 2), y, strict=True))
        ImageDraw.Draw(image).line(points, get_color(channel), 4)
    return _encode_data_url(image)


def _encode_data_url(image: Image.Image) -> str:
    image.save(stream := BytesIO(), "PNG")
    return f"data:image/png;base64,{b64encode(stream.getvalue()).decode()}"
