"""The audio modality: an example is the features of a short sound, or of a window of sound."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, Self, override

import numpy as np
from numpy.typing import ArrayLike

from pinceptron_device.core import formats as f
from pinceptron_device.features.sound_config import Sound, unpack_sound
from pinceptron_device.gpio.chips import has_microphone
from pinceptron_device.novelty.detector import UNKNOWN
from pinceptron_device.storage import modelfile

from ... import samples
from ...errors import InputError
from ...formatting import format_quoted_names
from ...reference import Floats, Integers
from ...reference import sounds as reference
from ...tables import Paths, Table
from ...tables.audio import AUDIO_CHANNEL_NAME, AudioClipTable
from .audio_clips import (
    SoundTable,
    compute_clip_spectrogram,
    extract_sounds,
    get_feature_names,
)
from .audio_mode import is_continuous_dataset
from .base import (
    MICROPHONE_ERROR,
    FeatureExtractor,
    InputOptions,
    NameReader,
    Traits,
)
from .modality import HISTORY_S, Chunk, InputModality, Segment, SegmentedTable, Segmenter, Trace
from .rows import RowExtractor

_IGNORED_WEIGHT = 1 / 64  # the class weight of sounds to ignore
_BUTTON_CLICK_S = 0.12  # a sound that overlaps a press by less is the button's own click
_MAX_BUFFERED_FRAMES = 4 * f.MAX_SOUND_FRAMES  # of live audio that is searched for endpoints


@dataclass(eq=False)
class WordSegmenter(Segmenter):
    """A segment is a sound between its detected endpoints, with one hop before its first frame."""

    def __post_init__(self) -> None:
        self._rows: Floats = np.zeros((f.HOP, 1))  # starts one hop before the first frame's end
        self._energies: Integers = np.empty((0, f.BAND_COUNT), np.int64)  # one row per frame
        self._loudness_db: Floats = np.empty((0, 1))
        self._next_frame = 0  # the first frame that belongs to no segment

    @property
    @override
    def latency_s(self) -> float:
        return 1

    @override
    def iter_segments(self, chunk: Chunk) -> Iterator[Segment]:
        if not chunk.is_contiguous:
            self._rows, self._energies = chunk.rows[[0] * f.HOP], self._energies[:0]
            self._next_frame = 0
        rows = np.vstack([self._rows, chunk.rows])
        new_energies = compute_clip_spectrogram(rows[len(self._energies) * f.HOP :, 0])
        energies = np.vstack([self._energies, new_energies])
        loudness_db = (reference.compute_loudness(new_energies) * 3 // 32)[:, None]
        max_frames = HISTORY_S * f.SOUND_RATE // f.HOP
        self._loudness_db = np.vstack([self._loudness_db, loudness_db])[-max_frames:]
        for frames, _ in reference.find_sounds(energies, Sound()):
            if frames.start >= self._next_frame:
                start, end = frames.start * f.HOP, (frames.stop + 1) * f.HOP
                start_s, end_s = (
                    chunk.end_s - (len(rows) - i) / self.rate_hz for i in (start, end)
                )
                self._next_frame = frames.stop
                yield Segment(start_s + _BUTTON_CLICK_S, end_s - _BUTTON_CLICK_S, rows[start:end])
        expired = max(0, len(energies) - _MAX_BUFFERED_FRAMES)
        self._rows, self._energies = rows[expired * f.HOP :], energies[expired:]
        self._next_frame = max(self._next_frame - expired, f.MAX_SOUND_FRAMES if expired else 0)

    @override
    def get_trace(self, raw: Trace) -> Trace:
        """Plot each frame's loudness rather than the waveform."""
        return Trace(("dB",), self._loudness_db, np.array([[0], [120]]), self.rate_hz / f.HOP)


class WordModality(InputModality):
    """An example is a short sound from a microphone."""

    @override
    def create_config(self, channel_count: int, segment_length: int, rate_hz: float) -> Sound:
        return Sound()

    @override
    def segment_table(
        self, table: Table, rate_hz: float, is_selected: bool
    ) -> SegmentedTable | None:
        """Accept audio files only."""
        if not isinstance(table, AudioClipTable):
            return None
        words = extract_sounds(table, Sound())
        if words.targets is None or not len(words.rows):
            raise InputError("No word starts and ends in these files. Open others.")
        clips = (words.get_clip(row)[:, None].astype(float) for row in range(len(words.rows)))
        return SegmentedTable(words, list(zip(words.targets, clips, strict=True)))

    @override
    def supports(self, extractor: Any) -> bool:
        """A continuous sound has no endpoints."""
        return super().supports(extractor) and not extractor.config.is_continuous

    @override
    def accepts_pins(self, pins: Sequence[str]) -> bool:
        return not pins or has_microphone(tuple(pins))

    @override
    def resolve_rate(self, rate_hz: float | None) -> float:
        """A microphone's rate is fixed."""
        return self.default_rate_hz

    @override
    def to_examples(self, block: Floats) -> Floats:
        """The board stores only a word's features."""
        return _extract_word_features(block.astype(np.int16).tobytes(), Sound().version)

    @override
    def to_model_examples(self, block: Floats, extractor: Any) -> Floats:
        """A stored model may take the features of an earlier version."""
        return _extract_word_features(block.astype(np.int16).tobytes(), extractor.config.version)


@dataclass(frozen=True, eq=False)
class AudioExtractor(FeatureExtractor):
    """Each example is a short sound between its endpoints, or a window of continuous sound."""

    config: Sound = field()  # removes the inherited default
    traits = Traits(
        is_open_set=True,
        supports_model_selection=False,
        device_modules=("audio_input", "sound", "sound_features", "endpoints"),
    )
    channels, scaling, example_noun = (AUDIO_CHANNEL_NAME,), None, "sound"
    modality = WordModality(
        name="word",
        segmenter_type=WordSegmenter,
        # Three classes, so that one can be left untrained to show rejection.
        create_demo_table=partial(samples.make_words, count=20),
        default_rate_hz=f.SOUND_RATE,
        accepts_sensor=False,
        fixed_channels=(AUDIO_CHANNEL_NAME,),
        clip_directory="words",
        example_pins="mic26 or i2s10-11-12",
        recording_hint=", and say the word. Pause between examples.",
        prediction_title="The last word",
        no_segment_message=(
            "No word was heard while you held the button. Hold it, speak up, and then let go."
        ),
    )

    @override
    @classmethod
    def from_options(cls, channels: tuple[str, ...], options: InputOptions) -> Self | None:
        table, steady = options.table, options.steady
        if isinstance(table, AudioClipTable):
            if options.config:
                raise InputError("Sounds need no --window. For a continuous one, use --steady.")
            return cls(Sound(is_continuous_dataset(table) if steady is None else steady))
        if table and steady is not None:
            raise InputError(
                "This table is not sound. --steady, --short and sound models need WAV files."
            )
        if has_microphone(options.inputs):
            return cls(Sound(bool(steady)))
        return cls(options.config) if isinstance(options.config, Sound) else None

    @override
    @classmethod
    def from_sections(
        cls, sections: dict[bytes, bytes], input_count: int, read_names: NameReader
    ) -> Self | None:
        section = sections.pop(modelfile.SOUND, None)
        return None if section is None else cls(unpack_sound(section, input_count))

    @override
    def pack_sections(self) -> dict[bytes, bytes]:
        return {modelfile.SOUND: self.config.pack_section()}

    @override
    def format_summary(self) -> list[str]:
        is_continuous = self.config.is_continuous
        mode = "steady, in windows of 0.8 s" if is_continuous else "short, from start to end"
        return [f"Each sound: {mode}, as {self.config.count} features"]

    @override
    def to_json(self) -> dict[str, object]:
        return self.get_deployment_settings() | {"rate_hz": self.rate_hz}

    @property
    @override
    def features(self) -> tuple[str, ...]:
        return get_feature_names(self.config)

    @property
    @override
    def fixed_scaling(self) -> bytes:
        return self.config.pack_scaling()

    @property
    @override
    def replay_extractor(self) -> FeatureExtractor:
        return RowExtractor(self.features)  # the buffer stores features, not samples

    @override
    def read(self, paths: Paths, **options: Any) -> Table:
        return super().read(paths, is_audio=True, **options)

    @override
    def extract_examples(self, readings: Table | ArrayLike) -> SoundTable:
        return extract_sounds(readings, self.config)

    @override
    def get_unanswered_labels(self, examples: Table) -> tuple[str, ...]:
        return self.extract_examples(examples).unanswered_labels

    @override
    def get_default_options(self, model_type: str, classes: Any) -> dict[str, Any]:
        """Sounds to ignore are rejected by distance, so the network should seldom predict them."""
        has_ignored = self.config.has_ignored_class and np.iterable(classes) and UNKNOWN in classes
        if not has_ignored or model_type not in ("logistic", "mlp"):
            return {}
        return {"class_weights": [_IGNORED_WEIGHT if name == UNKNOWN else 1 for name in classes]}

    @override
    def segment_training_table(self, table: Table, *, has_fixed_classes: bool) -> SoundTable:
        sounds = self.extract_examples(table)
        if not len(sounds.rows):
            raise InputError(f"{sounds.notes[-1]} Record again, or try --steady or --short.")
        return sounds if has_fixed_classes else _drop_silent_classes(sounds)

    @override
    def configure_deployment(self, options: InputOptions) -> tuple[Self, None]:
        if not has_microphone(options.inputs):
            raise InputError(MICROPHONE_ERROR)
        if options.steady not in (None, self.config.is_continuous):
            raise InputError("A MODEL knows its kind of sound. Omit --steady and --short.")
        is_windowed = (options.config, options.stride, options.trigger) != (None, None, None)
        if is_windowed or options.rate_hz not in (None, f.SOUND_RATE):
            raise InputError("A microphone needs no --window, --stride, --trigger or --rate.")
        if options.is_smoothed and not self.config.is_continuous:
            raise InputError("Each short sound stands alone. Omit --hold and --vote.")
        return self, None  # a microphone is not polled

    @override
    def get_deployment_settings(self) -> dict[str, object]:
        mode = "steady" if self.config.is_continuous else "short"
        return {"sound": mode, "sound_version": self.config.version}

    @override
    @classmethod
    def get_sampling_key(cls, settings: dict[str, Any]) -> list[Any]:
        return [(settings.get("signals") or {}).get("sound")]


def _drop_silent_classes(sounds: SoundTable) -> SoundTable:
    """Silence yields no prediction, so a class with only silence cannot be learned."""
    assert sounds.targets is not None
    class_indices, targets = np.unique(sounds.targets, return_inverse=True)
    classes = tuple(sounds.classes[index] for index in class_indices)
    dropped = [name for name in sounds.classes if name not in classes]
    note = f"With no sound to learn from, the class {format_quoted_names(dropped)} was left out."
    notes = (*sounds.notes, note) if dropped else sounds.notes
    labels = tuple(label for label in sounds.unanswered_labels if label in classes)
    return replace(sounds, classes=classes, targets=targets, notes=notes, unanswered_labels=labels)


@lru_cache(1000)  # every edit of a project retrains on all of its words
def _extract_word_features(pcm: bytes, version: int) -> Floats:
    config = Sound(version=version)
    energies = reference.compute_levels(np.frombuffer(pcm, np.int16), config)[1:]
    loudness = reference.compute_loudness(energies)
    return reference.extract_sound_features(energies, loudness, config)[None].astype(float)
