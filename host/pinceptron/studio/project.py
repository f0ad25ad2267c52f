"""The immutable state of the sensors page. Every edit returns a new `Project`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any, Self

from pinceptron_device.novelty.detector import UNKNOWN

from ..acquisition.examples import parse_class_names
from ..errors import InputError
from ..formatting import quote_text
from ..model import Model
from ..pipeline.extractors import MODALITIES
from ..pipeline.extractors.modality import MIN_CONFIDENT_EXAMPLES, InputModality
from ..pipeline.extractors.segmentation import fit_to_length
from ..reference import Floats
from ..tables.cells import fold_case

DEFAULT_MODALITY = MODALITIES[0]
_create_id = count().__next__


@dataclass(frozen=True, eq=False)
class ExampleBatch:
    """Labeled samples that the page shows, and deletes, as one thumbnail."""

    label: str
    rows: Floats  # samples by channels
    simulated_class: str = ""  # the class of the recording that supplied them, if any
    is_synthetic: bool = False  # whether that was a built-in recording
    recorded_rows: Floats | None = None  # if `rows` were fitted to another segment length
    batch_id: int = field(default_factory=_create_id)

    @property
    def original_rows(self) -> Floats:
        """The samples as they were recorded."""
        return self.rows if self.recorded_rows is None else self.recorded_rows


@dataclass(frozen=True, eq=False)
class Project:
    """The input settings, classes and recorded examples, with the model trained on them.

    Those form the active example set. The user's other sets wait in `inactive_sets`.
    """

    modality: InputModality = DEFAULT_MODALITY
    inputs: str = ""  # comma-separated pin names
    sensors: tuple[str, ...] = ()  # named parts, each as --sensor takes it
    is_simulated: bool = False  # whether a recording replaces the pins
    rate_hz: float = DEFAULT_MODALITY.default_rate_hz
    channels: tuple[str, ...] = ()
    is_from_file: bool = False  # if so, any pins may supply the channels
    notes: tuple[str, ...] = ()  # on how that file was parsed
    segment_length: int = 0  # in samples, where the modality has a fixed one
    trigger: float | None = None  # the motion that starts a segment: 0 for none, None for automatic
    classes: tuple[str, ...] = ("first", "second")
    model_type: str = "logistic"
    can_reject: bool = False  # whether the model may predict "unknown"
    batches: tuple[ExampleBatch, ...] = ()
    base_model: Model | None = None  # an opened model, which the batches fine-tune
    model: Model | None = None
    is_stale: bool = False  # whether `model` predates the last edit
    startup_key: str = ""  # identifies the --classes or --resume that have been applied to it
    set_id: int = field(default_factory=_create_id)  # an edit keeps it, and a new set has another
    inactive_sets: tuple[Project, ...] = ()  # the most recently used is last

    @classmethod
    def create_empty(
        cls, modality: InputModality, rate_hz: float | None = None, **fields: Any
    ) -> Self:
        """Return a project with the defaults of `modality` at `rate_hz`, overridden by `fields`."""
        rate_hz = modality.resolve_rate(rate_hz)
        defaults: dict[str, Any] = {
            "rate_hz": rate_hz,
            "segment_length": modality.get_default_length(rate_hz),
            "can_reject": modality.rejects_by_default,
        }
        return cls(modality, **defaults | fields)

    @property
    def required_rate_hz(self) -> float | None:
        """The rate to which its examples are tied, or None if they are valid at any rate."""
        return self.modality.get_required_rate(self.rate_hz)

    @property
    def signal_format(self) -> tuple[object, ...]:
        """A key that is equal for projects whose examples are interchangeable."""
        return self.modality, self.channels, self.required_rate_hz

    @property
    def stream_config(self) -> tuple[object, ...]:
        """A key of every setting that affects sampling and segmentation, except the trigger."""
        source = self.inputs, self.sensors, self.is_simulated
        return self.signal_format, source, self.rate_hz, self.segment_length

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes, followed by "unknown" if the model can reject."""
        return tuple(dict.fromkeys((*self.classes, *[UNKNOWN] * self.can_reject)))

    @property
    def current_model(self) -> Model | None:
        """The model to save or deploy, with `trigger`, or None unless it learned every batch."""
        if self.is_stale or not self.model:
            return None
        blocks = [(self.classes.index(batch.label), batch.rows) for batch in self.batches]
        model = replace(self.model)
        model.set_feature_extractor(
            self.modality.apply_trigger(model.feature_extractor, self.trigger, blocks)
        )
        return model

    @property
    def is_empty(self) -> bool:
        """Whether it has neither batches nor a base model."""
        return not (self.batches or self.base_model)

    @cached_property
    def example_counts(self) -> list[int]:
        """The number of examples of each class."""
        counts = dict.fromkeys(self.classes, 0)
        for batch in self.batches:
            counts[batch.label] += len(self.modality.split_segments(batch.rows))
        return list(counts.values())

    @cached_property
    def missing_counts(self) -> list[int]:
        """The number of examples that each class still needs. A base model's classes need none."""
        minimum = 0 if self.base_model else self.modality.min_example_count
        minimums = (min(1, minimum) if name == UNKNOWN else minimum for name in self.classes)
        pairs = zip(minimums, self.example_counts, strict=True)
        return [max(0, required - example_count) for required, example_count in pairs]

    @property
    def is_tentative(self) -> bool:
        """Whether a class is trained on too few examples for a meaningful confidence."""
        too_few = range(self.modality.min_example_count, MIN_CONFIDENT_EXAMPLES)
        return not self.base_model and any(n in too_few for n in self.example_counts)

    def without_examples(self, **changes: Any) -> Self:
        """Return a new set with no batches and no models, and the field values in `changes`."""
        changes |= {"base_model": None, "model": None, "set_id": _create_id()}
        return replace(self, batches=(), is_stale=False, **changes)

    def switch_to(self, active: Project) -> Project:
        """Return `active`. If it is another example set, this one joins its inactive sets."""
        if active.set_id == self.set_id:
            return active
        sets = {item.set_id: item for item in (*self.inactive_sets, *active.inactive_sets)}
        sets.pop(active.set_id, None)
        # An empty set holds only settings and class names, so the last of each source is enough.
        source = self.modality, self.is_simulated
        kept = (
            item
            for item in sets.values()
            if not item.is_empty or (item.modality, item.is_simulated) != source
        )
        return replace(active, inactive_sets=(*kept, replace(self, inactive_sets=())))

    def find_inactive_set(self, **attributes: object) -> Project | None:
        """Return the most recently used inactive set that has the values of `attributes`."""
        for item in reversed(self.inactive_sets):
            if all(getattr(item, name) == value for name, value in attributes.items()):
                return item
        return None

    def with_segment_length(self, length: int) -> Self:
        """Return a stale copy whose examples are cropped or padded to `length` samples."""
        if not self.modality.get_valid_lengths(self.rate_hz):  # its segments have any length
            return self
        batches = []
        for batch in self.batches:
            rows = batch.original_rows
            fitted = fit_to_length(rows, length, self.trigger)
            batches.append(replace(batch, rows=fitted, recorded_rows=rows))
        return replace(self, segment_length=length).with_batches(batches)

    def with_batches(self, batches: Sequence[ExampleBatch]) -> Self:
        """Return a stale copy that holds exactly `batches`."""
        return replace(self, batches=tuple(batches), is_stale=True)

    def with_model_options(self, **changes: Any) -> Self:
        """Return a stale copy with `changes` to the classes, `model_type` or `can_reject`."""
        if self.base_model:
            raise InputError("An opened model keeps its classes and its learner. Start over first.")
        return replace(self, is_stale=True, **changes)

    def with_class_name(self, index: int, name: str) -> Self:
        """Return a copy in which the class at `index`, and its batches, are called `name`."""
        if fold_case(name) == UNKNOWN:
            raise InputError(
                f"{quote_text(UNKNOWN)} is the answer for what was never taught. Use another name."
            )
        # The new name is checked last, so that a message calls it the duplicate.
        *others, name = parse_class_names([*self.classes[:index], *self.classes[index + 1 :], name])
        classes = (*others[:index], name, *others[index:])
        new_names = dict(zip(self.classes, classes, strict=True))
        batches = tuple(replace(batch, label=new_names[batch.label]) for batch in self.batches)
        return self.with_model_options(classes=classes, batches=batches)

    def with_new_class(self, preferred_names: Sequence[str] = ()) -> Self:
        """Return a copy with one more class: the first unused of `preferred_names`, or a number."""
        names = [*preferred_names, *(f"class {n}" for n in range(len(self.classes) + 1, 200))]
        unused = next(name for name in names if fold_case(name) not in map(fold_case, self.classes))
        return self.with_model_options(classes=parse_class_names([*self.classes, unused]))

    def with_ignored_class(self) -> Self:
        """Return a copy with the class "unknown", whose examples the model is to reject."""
        classes = tuple(dict.fromkeys((*self.classes, UNKNOWN)))
        return self.with_model_options(classes=classes, can_reject=True)

    def without_class(self, index: int) -> Self:
        """Return a copy without the class at `index` and its batches."""
        if len(self.classes) == 1:
            raise InputError("This is the only class. Rename it, or start over.")
        classes = self.classes[:index] + self.classes[index + 1 :]
        batches = tuple(batch for batch in self.batches if batch.label in classes)
        return self.with_model_options(classes=classes, batches=batches)
