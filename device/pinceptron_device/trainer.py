"""Trains a model from examples that arrive one at a time, in any order, in any modality."""

import gc
import json
from binascii import crc32
from io import BytesIO
from time import ticks_diff, ticks_us

from .core.config import Config
from .core.heap import CompactHeap, import_learning_kernels
from .core.protocols import Callable, ExampleFormat, Label, Prediction, Readings, Rows
from .core.viper import Any, const
from .family import create_model
from .loader import load
from .storage.atomic_save import save_model, write_model
from .storage.modelfile import NAMES, STATISTICS
from .training.replay_buffer import EXAMPLES_SECTION, ReplayBuffer, remove_example_sections

_SLICE_US = const(4000)  # `practise` starts no further work after this time
_ENOENT = const(2)
# With less heap free than this, CompactHeap's usual garbage would cover most of it.
_LOW_HEAP_BYTES = const(60_000)
_LOW_HEAP_GARBAGE_BYTES = const(4000)


class Trainer:
    """Keeps examples in `store`, a replay buffer, and fits a new model to all after each change.

    `example_format` stands for the modality. `inputs`, `kind`, `path`, `start` and the model's
    `options` are as for a `Teacher`, and `unknown` as for a `SignalTeacher`. Those two validate
    more strictly, whereas stored settings come here directly.

    `unload_code(trainer)` is called after each save. With it, the training code is not imported
    before it is needed.
    """

    is_code_loaded = False

    def __init__(
        self,
        example_format: ExampleFormat,
        inputs: Any,
        kind: str,
        path: "str | None",
        start: Any,
        unknown: Any,
        options: dict,
        unload_code: "Callable[[Any], None] | None" = None,
    ):
        names = None if isinstance(inputs, int) else inputs
        self._names_section = json.dumps({"features": names, "target": "label"}).encode()
        self.example_format, self.path = example_format, path
        # The detector's tolerance and confidence
        self.novelty_detector: Any = (1, 0) if unknown == 1 else unknown or None
        if unknown:
            kind, options = _resolve_detector_options(kind, options)
        self._configure(kind, len(names) if names else inputs, options)
        if not self.config.labels:
            raise ValueError("only classes can be taught, not a regression")
        self._unload_code = unload_code
        if not unload_code:
            self.load_training_code()
        self._start: Any = load(start) if isinstance(start, str) else start
        is_sound = hasattr(self.feature_config, "version")
        if self._start and _get_signature(self._start) == _get_signature(self) and is_sound:
            example_format.adopt_features(self._start.feature_config)  # the version of its features
            self.feature_config = example_format.feature_config
        self._is_store_fitted, self._garbage_bytes = not example_format.reserve_bytes, 0
        self.is_unsaved = self.is_stale = False
        self._training_steps: Any = None
        self._restore_state()
        self._undo_buffers = self.store.class_buffers
        # An instance attribute is found faster.
        self.predict, self.confidence = self.predict, self.confidence

    def predict(self, readings: "Readings | Rows") -> Prediction:
        """Return the label for `readings`, or None until two classes have been learned."""
        model = self.model
        return model.predict(readings) if model else None

    def confidence(self) -> int:
        """Return the confidence of the last prediction, from 0 to 32,768."""
        return self.model.confidence() if self.model else 0

    def find_outlying_input(self) -> "int | None":
        """With novelty detection: the index of the input that made the last example novel."""
        model = self.model
        return model.find_outlying_input() if model and model.novelty_detector else None

    @property
    def network(self) -> Any:
        return self.model.network

    def teach(self, readings: "Readings | Rows", label: Label, same_lesson: bool = False):
        """Store the example `readings` with its `label`, for `practise` or `finish` to learn.

        With `same_lesson` it joins the previous example's batch, which `undo` removes as a whole.
        """
        self.fit_store_to_heap()
        if label not in self.config.labels:
            raise ValueError("%r is not one of %r" % (label, self.config.labels))
        example, snapshot = self.example_format.convert_example(readings), self.store.class_buffers
        with CompactHeap():
            self._limit_garbage()
            self.store.add(example, self.config.labels.index(label), not same_lesson)
        if not same_lesson:
            self._undo_buffers = snapshot
        self._invalidate_model()

    def undo(self):
        """Revert the last batch, or the last `forget`."""
        self.store.class_buffers = self._undo_buffers
        self._invalidate_model()

    def forget(self, label: "Label | None" = None):
        """Remove the examples of the class `label`, or by default of all classes."""
        class_index = None if label is None else self.config.labels.index(label)
        self._undo_buffers = self.store.class_buffers
        self.store.clear(class_index)
        self._invalidate_model()

    def practise(self) -> bool:
        """Train for about 4 ms, or for one epoch, and return whether more remains."""
        start_us = ticks_us()
        with CompactHeap():
            self._limit_garbage()
            while self.is_stale and ticks_diff(ticks_us(), start_us) < _SLICE_US:
                # An exception such as Ctrl-C ends a generator, so it is kept only after success.
                steps, self._training_steps = self._training_steps or self._start_training(), None
                self.is_stale = next(steps) is None
                self._training_steps = steps if self.is_stale else None
        return self.is_stale

    def finish(self) -> Any:
        """Complete the training, and return the taught model."""
        while self.practise():
            pass
        return self._taught_model

    def save(self):
        """Finish, and write the model and its examples to `path` if they have changed."""
        if self.is_unsaved and self.path:
            model = self.finish()
            save_model(model, self.path, self._pack_sections(model))
            if self._unload_code:
                self._unload_code(self)
        self.is_unsaved = False

    def write(self, stream: Any):
        """Write the file of `save` to `stream`. While training is incomplete, it is untrained."""
        model = self._create_untrained_model() if self.is_stale else self._taught_model
        write_model(model, stream, self._pack_sections(model))

    def load_training_code(self):
        """Import the modules that training needs, unless they are loaded."""
        if not self.is_code_loaded:
            import_learning_kernels()
            self._create_untrained_model()  # which imports the rest of the code
            self.example_format.prepare()
            self.is_code_loaded = True

    def fit_store_to_heap(self):
        """Limit the store's capacity to the free heap, once. Call it after other allocations."""
        if not self._is_store_fitted:
            gc.collect()
            free_bytes = gc.mem_free()
            if free_bytes < _LOW_HEAP_BYTES:
                self._garbage_bytes = _LOW_HEAP_GARBAGE_BYTES
            self.store.limit_to_free_bytes(free_bytes - self.example_format.reserve_bytes)
            self._is_store_fitted = True

    def _limit_garbage(self):
        if self._garbage_bytes:
            gc.threshold(self._garbage_bytes)

    def _invalidate_model(self):
        self.is_unsaved = self.is_stale = True
        self._training_steps = None

    def _configure(self, kind: str, input_count: int, options: dict):
        self.feature_config = features = self.example_format.feature_config
        self.config = Config(kind, features.count if features else input_count, **options)

    def _restore_state(self):
        """Set `store` and `model` from the saved file and the starting model."""
        taught = self._load_saved_model() or self._create_untrained_model()
        if taught.epochs and EXAMPLES_SECTION not in taught.sections:  # as the host may write it
            self._start, taught = taught, self._create_untrained_model()
        self.store = ReplayBuffer(self.config, self.feature_config, taught.sections)
        start = self._start
        is_compatible = (
            start
            and _get_signature(start) == _get_signature(self)
            and bool(start.novelty_detector) == bool(self.novelty_detector)
        )
        if is_compatible and start.epochs and not taught.epochs:
            taught = start
            self._adopt_examples(start)
        if taught is start or self.store.base_model_file:
            self._start = None
        self._taught_model: Any = taught
        self.model: Any = taught if taught.epochs else start  # None until one can predict
        if not self._has_current_settings(taught):
            self._invalidate_model()  # the examples are as valid for the new settings

    def _load_saved_model(self) -> Any:
        if not self.path:
            return None
        try:
            model = load(self.path)
        except OSError as error:
            if error.args[0] == _ENOENT:
                return None
            raise
        is_teachable = EXAMPLES_SECTION in model.sections or STATISTICS in model.sections
        if _get_signature(model) != _get_signature(self) or not is_teachable:
            raise ValueError("%s holds another model: name another path" % self.path)
        self.example_format.adopt_features(model.feature_config)
        self._configure(self.config.kind, self.config.inputs, self.config.options)
        return model

    def _adopt_examples(self, start: Any):
        """Continue from the examples of the model `start`, or fine-tune it if it has none."""
        earlier = self.store
        self.store = store = ReplayBuffer(self.config, self.feature_config, dict(start.sections))
        if EXAMPLES_SECTION not in start.sections:
            stream: Any = BytesIO()
            write_model(start, stream, remove_example_sections(start.sections))
            store.base_model_file = stream.getvalue()
        if any(earlier.counts()):  # too few to have trained a model, but they are kept
            pairs = zip(store.class_buffers, earlier.class_buffers)
            store.class_buffers = [adopted + kept for adopted, kept in pairs]
            store.batch_id = max(store.batch_id, earlier.batch_id)
            self._invalidate_model()

    def _has_current_settings(self, model: Any) -> bool:
        """Whether `model` has the features and the novelty detection that are asked for."""
        if not self.example_format.has_same_features(model.feature_config):
            return False
        actual, settings = model.novelty_detector, self.novelty_detector
        if not (actual and settings):
            return not (actual or settings)
        expected = type(actual)(self.config, *settings)
        return (actual.tolerance, actual.confidence) == (expected.tolerance, expected.confidence)

    def _create_untrained_model(self) -> Any:
        config, settings = self.config, self.novelty_detector
        if settings and config.is_one_class and not config.class_weights:
            from .unknown import Detector

            model = Detector(config.inputs, config.labels[0], settings[0])
        else:
            model = create_model(Config(config.kind, config.inputs, **config.options))
            model.reset()
            if settings:
                from .unknown import Cautious

                model = Cautious(model, *settings)
        return self.example_format.wrap_model(model)

    def _start_training(self) -> Any:
        if self.example_format.reserve_bytes:  # the heap may have no room for two models
            self._taught_model = self.model = None
            gc.collect()
        return self._iter_training_steps()

    def _iter_training_steps(self) -> Any:
        """Yield None between slices, and finally False. Until then the previous model predicts."""
        store = self.store
        if store.base_model_file:
            from .fine_tuning.fine_tune import iter_fine_tuning_steps, load_base_model

            model = load_base_model(store, self.novelty_detector, self.feature_config)
            yield from iter_fine_tuning_steps(model, store)
        else:
            counts, model = store.counts(), self._create_untrained_model()
            min_class_count = len(counts) if self._start else 2
            if self.novelty_detector and self.config.is_one_class:
                min_class_count = 1
            if len(counts) - counts.count(0) >= min_class_count:
                yield from model.iter_fit_steps(*store.plan_replay())
        self._taught_model, self.model = model, model if model.epochs else self._start
        yield False

    def _pack_sections(self, model: Any) -> "dict[bytes, bytes]":
        sections = self.store.pack_sections(crc32(model.network.weights))
        sections.update(model.sections)
        sections[NAMES] = self._names_section
        return sections


def _resolve_detector_options(kind: str, options: dict) -> "tuple[str, dict]":
    """Return the `kind` and `options` to use. With novelty detection, one class is a detector."""
    classes = options.get("classes", 2)
    classes = tuple(range(classes) if isinstance(classes, int) else classes)
    if len(classes) == 2 and options.get("class_weights") and kind != "perceptron":
        return kind, options  # "unknown" is taught too, as sounds to ignore
    if classes and classes[1:] in ((), ("unknown",)):
        options = dict(options, classes=(classes[0], "unknown"))
        # A detector trains no network, so this Config only validates `kind` and `options`.
        if Config(kind, 1, **options).labels:  # else a regression, which the caller refuses
            return "perceptron", {"classes": options["classes"]}
    return kind, options


def _get_signature(model: Any) -> tuple:
    """Return the labels and the shape of an example, which compatible models share."""
    features = model.feature_config
    shape = (features.channels, features.length) if features else model.config.inputs
    return model.config.labels, shape
