"""Loading of audio files in a board's sample format: mono, 16 bits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pinceptron_device.core.formats import SOUND_RATE

from ..errors import InputError
from .labels import LabelEncoder
from .limits import MAX_SOUND_HOURS
from .sources import DataSource
from .table import Table
from .text import convert_read_errors

AUDIO_CHANNEL_NAME = "sound"
NOT_AUDIO_ERROR = "This model listens to sound. Give it WAV files, not a table."
_FULL_SCALE = 32768
_BLOCK_SAMPLES = 2**18  # decoded at a time, over all channels


@dataclass(frozen=True, eq=False)
class AudioClipTable(Table):
    """A table with one row for each audio file, which holds its duration in seconds."""

    clips: tuple[NDArray[np.int16], ...]  # indexed by `files`; sampled at SOUND_RATE
    is_open_set = True

    def get_source_arrays(self) -> tuple[NDArray[Any], ...]:
        return self.rows, *self.clips


def create_clip_table(clips: Sequence[NDArray[np.int16]]) -> AudioClipTable:
    """Return an unlabelled table of `clips`, which are sampled at SOUND_RATE."""
    durations_s = np.array([[len(clip) / SOUND_RATE] for clip in clips])
    indices = np.arange(len(clips))
    return AudioClipTable(
        (AUDIO_CHANNEL_NAME,), durations_s, None, (), None, indices, indices, {}, (), tuple(clips)
    )


def is_audio_dataset(sources: Sequence[DataSource]) -> bool:
    """Return whether `sources` are audio files. Raise InputError if only some are."""
    paths = {source.is_audio: source.path for source in sources}
    if len(paths) > 1:
        raise InputError(f"{paths[True]} is a sound, and {paths[False]} is not. Give one kind.")
    return True in paths


def read_clip_table(
    sources: Sequence[DataSource], encoder: LabelEncoder | None, notes: Sequence[str]
) -> AudioClipTable:
    """Read `sources` into a table that starts with `notes`, labelled unless `encoder` is None."""
    paths = tuple(source.path for source in sources)
    clips, sample_count = [], 0
    for path, content in ((source.path, source.content) for source in sources):
        clips.append(content if isinstance(content, np.ndarray) else read_audio(path, SOUND_RATE))
        sample_count += len(clips[-1])
        if sample_count > MAX_SOUND_HOURS * 3600 * SOUND_RATE:
            raise InputError(
                f"With {path} there are over {MAX_SOUND_HOURS} hours of sound. Use a subset."
            )
    table = replace(create_clip_table(clips), paths=paths, notes=tuple(notes))
    if not encoder:
        return table
    labels = [source.label for source in sources]
    codes = encoder.encode(labels, lambda index: str(paths[index]), are_names=True)
    classes, targets, label_notes = encoder.finalize(codes)
    return replace(table, classes=classes, targets=targets, notes=(*notes, *label_notes))


def read_audio(path: Path | str, rate_hz: int) -> NDArray[np.int16]:
    """Return the mean of the channels of the file at `path`, resampled to `rate_hz`.

    A signal beyond full scale is attenuated, not clipped.
    """
    blocks, peak = [], 1.0
    for block in _iter_signal_blocks(Path(path), rate_hz):
        peak = abs(block).max(initial=peak)
        blocks.append(_quantize_signal(block))
    if peak > 1:  # decoding again takes less memory than keeping the floats
        blocks.clear()
        blocks += (_quantize_signal(b / peak) for b in _iter_signal_blocks(Path(path), rate_hz))
    if not any(map(len, blocks)):
        raise InputError(f"{path} holds no samples. Record it again, or remove it.")
    return np.concatenate(blocks)


def _quantize_signal(signal: NDArray[np.float64]) -> NDArray[np.int16]:
    return np.rint(signal * _FULL_SCALE).clip(-_FULL_SCALE, _FULL_SCALE - 1).astype(np.int16)


def _iter_signal_blocks(path: Path, rate_hz: int) -> Iterator[NDArray[np.float64]]:
    """Yield the mono signal of `path` at `rate_hz`, with a full scale of 1."""
    import soundfile
    import soxr

    try:
        with convert_read_errors(path), path.open("rb") as raw, soundfile.SoundFile(raw) as file:
            if file.frames > MAX_SOUND_HOURS * 3600 * file.samplerate:
                raise InputError(f"{path} has over {MAX_SOUND_HOURS} hours of sound. Split it.")
            resampler = soxr.ResampleStream(file.samplerate, rate_hz, 1, "float64")
            frame_count = _BLOCK_SAMPLES // max(file.channels, rate_hz // file.samplerate)
            is_last = False
            while not is_last:
                block = file.read(frame_count, always_2d=True).mean(axis=1)
                if not np.isfinite(block).all():
                    raise InputError(f"{path} has samples that are not numbers. Record it again.")
                is_last = len(block) < frame_count
                is_resampled = file.samplerate != rate_hz
                yield resampler.resample_chunk(block, is_last) if is_resampled else block
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"Cannot read {path} as sound: {error.error_string} Save it again as a WAV file, "
            "as `ffmpeg -i FILE NEW.wav` does."
        ) from None
