"""Segments recordings into sounds as a board would, and extracts their features."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self, override

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from pinceptron_device.core import formats as f
from pinceptron_device.features.sound_config import Sound

from ...errors import InputError
from ...formatting import format_quoted_names
from ...reference import Integers
from ...reference import sounds as reference
from ...tables import Table
from ...tables.audio import NOT_AUDIO_ERROR, AudioClipTable, create_clip_table
from ...tables.table import to_finite_array
from .base import get_table_fields

type Samples = NDArray[np.int16]

DECIBEL = 32 / 3.0103  # log-energy steps in 1 dB
_LEAD_FRAMES = f.WARMUP_FRAMES + 1  # of background before a clip, for the noise floor to converge
_TAIL_FRAMES = f.HANGOVER_FRAMES + 3  # of silence after a clip, for its last endpoint to be found
_SILENCE_LOUDNESS = 160  # the loudness of constant samples
_MAX_BACKGROUND_RMS = 1000  # in 16-bit steps: a louder clip is not background noise
STATIONARY_RANGE = 6 * DECIBEL  # the loudness variation within a stationary signal
_MIN_FOREGROUND_GAIN = 12 * DECIBEL  # of a sound over its background
_ARTIFACT_DEPTH = 24 * DECIBEL  # of a breath or a click, below the sounds around it
_NEIGHBOUR_FRAMES = f.SOUND_RATE // f.HOP  # the largest gap between two neighbouring sounds


@dataclass(frozen=True, eq=False)
class SoundTable(Table):
    """A table with one row of features for each short sound, or each window of continuous sound."""

    config: Sound
    streams: tuple[Samples, ...]  # indexed by `files`: the padded clips, as played to a board
    spans: Integers  # for each row: its start frame, its end frame and its detection frame
    padding_lengths: tuple[int, ...]  # the samples in each stream before its clip's first
    unanswered_labels: tuple[str, ...]  # of the labelled files in which no sound was detected

    @override
    def take(self, indices: ArrayLike | slice) -> Self:
        """A subset, such as a holdout, gets its fraction of the unanswered files."""
        subset, labels = super().take(indices), self.unanswered_labels
        count = round(len(labels) * len(set(subset.files)) / max(1, len(set(self.files))))
        return replace(
            subset,
            spans=self.spans[self._to_index(indices)],
            unanswered_labels=tuple(labels[i * len(labels) // count] for i in range(count)),
        )

    @override
    def get_extents(self) -> tuple[Integers, int]:
        frame_count = f.CONTINUOUS_FRAMES if self.config.is_continuous else 1
        return (self.files << 32) + self.spans[:, 0], frame_count

    @override
    def get_locations(self) -> dict[str, list[Any]]:
        offsets = self.spans[:, :2] * f.HOP - np.take(self.padding_lengths, self.files)[:, None]
        start_s, end_s = np.maximum(0, offsets / f.SOUND_RATE).T.tolist()
        return {"start_s": start_s, "end_s": end_s}

    def get_clip(self, row: int) -> Samples:
        """Return the samples of the sound at index `row`, from one hop before its first frame."""
        start, end, _ = self.spans[row]
        return self.streams[self.files[row]][(start - 1) * f.HOP : end * f.HOP]

    def compute_spectrogram(self, row: int) -> Integers:
        """Return the mel band log energies, frame by frame, of the sound at index `row`."""
        return compute_clip_spectrogram(self.get_clip(row))


def get_feature_names(config: Sound) -> tuple[str, ...]:
    """Return the names of the features that `config` extracts."""
    if not config.is_continuous:
        segments, orders = range(1, f.SEGMENT_COUNT + 1), range(1, f.CEPSTRUM_SIZE + 1)
        names = (f"part {segment} cepstrum {order}" for segment in segments for order in orders)
        return *names, "duration", "bursts"
    bands = range(1, f.BAND_COUNT + 1)
    textures = [f"band {band} spread" for band in bands]
    if config.version > 1:
        statistics = "spread", "flux", "crest", "ripple"
        textures = [f"bands {band}-{band + 3} {name}" for band in bands[::4] for name in statistics]
    pairs = ((f"band {band} level", name) for band, name in zip(bands, textures, strict=True))
    return *(name for pair in pairs for name in pair), "loudness"


def extract_sounds(audio: Table | ArrayLike, config: Sound) -> SoundTable:
    """Return the sounds that `config` detects in `audio`. A note names the files that have none.

    `audio` is a table of recordings, a list of 16-bit samples, or a list of such lists.
    """
    if isinstance(audio, SoundTable):
        return audio
    recordings = audio if isinstance(audio, Table) else create_clip_table(_to_clips(audio))
    if not isinstance(recordings, AudioClipTable):
        raise InputError(NOT_AUDIO_ERROR)
    streams, padding_lengths = list(recordings.clips), [0] * len(recordings.clips)
    source_rows, spans, rows, silent_files, unanswered_labels = [], [], [], [], []
    for source_row, file in enumerate(recordings.files.tolist()):
        streams[file], padding_lengths[file], segments = _segment_clip(streams[file], config)
        for span, detection_frame, features in segments:
            source_rows.append(source_row)
            spans.append((span.start, span.stop, detection_frame))
            rows.append(features)
        if not segments:
            silent_files.append(str(recordings.paths[file]) if recordings.paths else "the samples")
            if recordings.targets is not None:
                unanswered_labels.append(recordings.classes[recordings.targets[source_row]])
    criterion = "fills a window of 0.8 s" if config.is_continuous else "starts and ends"
    note = f"No sound {criterion} in {format_quoted_names(silent_files)}, so there is no answer."
    columns: dict[str, Any] = get_table_fields(recordings.take(source_rows)) | {
        "features": get_feature_names(config),
        "rows": np.array(rows, np.float64).reshape(-1, config.count),
        "notes": (*recordings.notes, note) if silent_files else recordings.notes,
    }
    return SoundTable(
        **columns,
        config=config,
        streams=tuple(streams),
        spans=np.array(spans, np.int64).reshape(-1, 3),
        padding_lengths=tuple(padding_lengths),
        unanswered_labels=tuple(unanswered_labels),
    )


def _to_clips(audio: Any) -> list[Samples]:
    """Validate `audio`, which is one list of samples or a list of such lists."""
    is_nested = np.iterable(audio) and np.iterable(next(iter(audio), None))
    clips = [to_finite_array(clip, "samples") for clip in (audio if is_nested else [audio])]
    if any(c.ndim != 1 or not c.size or (c != c.round().clip(-32768, 32767)).any() for c in clips):
        raise InputError(
            f"This model listens to sound. Give lists of {f.SOUND_RATE:,} samples a second, "
            "as 16-bit integers, or read WAV files with `read`."
        )
    return [clip.astype(np.int16) for clip in clips]


def _segment_clip(clip: Samples, config: Sound) -> tuple[Samples, int, list[Any]]:
    """Return the stream to play to a board, its padding before `clip`, and its segments."""
    stream, padding_length = (clip, 0) if config.is_continuous else _pad_clip(clip, config)
    levels = reference.compute_levels(stream, config)
    segments = list(reference.detect_segments(levels, config))
    if segments and not config.is_continuous:
        spans = [span for span, _, _ in segments]
        segments = list(compress(segments, _select_foreground(spans, levels, len(clip))))
    return stream, padding_length, segments


def _select_foreground(spans: list[slice], levels: Integers, sample_count: int) -> Any:
    """Return a mask of `spans` without faint artifacts, such as a breath or a recorder's click.

    A span is one if it peaks 24 dB below both the clip's median span and one within a second of
    it. At either end of the clip 12 dB below the median is enough, and near the noise 24 dB is. Of
    a clip that is no longer than one sound, only the loudest span is kept.
    """
    loudness = reference.compute_loudness(levels)
    peaks = np.array([loudness[span].max() for span in spans])
    if sample_count <= f.MAX_SOUND_FRAMES * f.HOP:
        return peaks == peaks.max()
    starts, stops = np.array([(span.start, span.stop) for span in spans]).T
    firsts = np.searchsorted(stops, starts - _NEIGHBOUR_FRAMES)
    ends = np.searchsorted(starts, stops + _NEIGHBOUR_FRAMES)
    local_peaks = np.array(
        [peaks[first:end].max() for first, end in zip(firsts, ends, strict=True)]
    )
    depths = np.quantile(peaks, 0.5, method="higher") - peaks
    is_at_edge = (starts <= _LEAD_FRAMES + 2) | (stops >= len(levels) - _TAIL_FRAMES - 2)
    is_near_noise = peaks < loudness[_LEAD_FRAMES - 1] + _ARTIFACT_DEPTH
    is_masked = local_peaks - peaks > _ARTIFACT_DEPTH
    is_artifact = (depths > _ARTIFACT_DEPTH) & (is_masked | is_near_noise)
    return ~(is_artifact | is_at_edge & (depths > _ARTIFACT_DEPTH / 2))


def compute_frame_loudness(clip: Samples, config: Sound) -> Integers:
    """Return the loudness of each complete frame. Frame n starts at hop n."""
    return reference.compute_loudness(reference.compute_levels(clip, config))[1:]


def _pad_clip(clip: Samples, config: Sound) -> tuple[Samples, int]:
    """Return `clip` between its background (or silence) and silence, and its offset in samples.

    The endpoint detector needs frames before and after a sound, which a trimmed file lacks.
    """
    background, skipped_count = _find_background(clip, config), 0
    if background is not None:  # a recorder's leading zeros are not background noise
        skipped_count = int((clip != clip[0]).argmax()) // f.HOP * f.HOP
    lead = np.zeros(_LEAD_FRAMES * f.HOP) if background is None else background.astype(np.float64)
    lead = (lead - lead[-1] + clip[skipped_count]).clip(-32768, 32767)
    tail = np.full(_TAIL_FRAMES * f.HOP, clip[-1])
    stream = np.concatenate([lead, clip[skipped_count:], tail]).astype(np.int16)
    return stream, len(lead) - skipped_count


def _find_background(clip: Samples, config: Sound) -> Samples | None:
    """Return the quietest segment of `clip`, or None if that is part of a trimmed sound."""
    loudness = compute_frame_loudness(clip, config)
    if len(loudness) < _LEAD_FRAMES:
        return None
    segments = sliding_window_view(loudness, _LEAD_FRAMES)
    maxima, minima = segments.max(axis=1), segments.min(axis=1)
    start = np.where(minima > _SILENCE_LOUDNESS, maxima, maxima.max() + 1).argmin()
    is_stationary = minima[start] > max(_SILENCE_LOUDNESS, maxima[start] - STATIONARY_RANGE)
    has_foreground = loudness.max() - maxima[start] > _MIN_FOREGROUND_GAIN
    max_frames = f.MAX_SOUND_FRAMES if clip.std() > _MAX_BACKGROUND_RMS else f.CONTINUOUS_FRAMES
    is_all_noise = minima.min() > _SILENCE_LOUDNESS and len(loudness) >= max_frames
    if is_stationary if has_foreground else is_all_noise:
        return clip[start * f.HOP : (start + _LEAD_FRAMES) * f.HOP]
    return None


def compute_clip_spectrogram(clip: NDArray[Any]) -> Integers:
    """Return the band energies of each frame of `clip`, whose first hop only overlaps frame 0."""
    return reference.compute_levels(clip.astype(np.int16), Sound())[1:]
