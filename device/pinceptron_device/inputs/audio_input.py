"""The audio modality: an example is the features of one short or continuous sound."""

import gc
from array import array

from ..core.formats import BAND_COUNT, CONTINUOUS_FRAMES, HOP, SOUND_RATE
from ..core.manifest import SOUND_KERNELS, SOUND_STAGE
from ..core.protocols import (
    BlockReader,
    Controller,
    ExampleFormat,
    Pins,
    Prediction,
    Readings,
    Rows,
    Settings,
    Smoother,
)
from ..core.viper import Any, const
from ..gpio.outputs import Outputs
from .base_input import Input

_POLL_INTERVAL_US = const(8000)  # half a hop
_MAX_EMPTY_POLLS = const(125)  # one second without samples is a fault
_MAX_FLAT_HOPS = const(312)  # as are five seconds of a flat signal
_BUTTON_CLICK_MS = const(120)  # a sound that starts sooner after a press is the button's own
_MAX_PEAK_DROP = const(255)  # 24 dB below a batch's loudest example, a sound is a breath or rustle
# Below this, as on a plain ESP32 or a Pico W, an I2S buffer of half the length leaves 16 KB more.
_FULL_BUFFER_HEAP_BYTES = const(170_000)


class AudioFormat:
    """The ExampleFormat of the features that an `Ear` extracts from a `sound`."""

    reserve_bytes = 2000
    ear: Any = None

    def __init__(self, sound: Any):
        self.feature_config = sound

    def prepare(self):
        from ..sound import Ear

        self.ear = Ear(self.feature_config)

    def adopt_features(self, saved_config: Any):
        """Keep the version of a stored model, since its examples hold features and no samples."""
        if saved_config.version != self.feature_config.version:
            self.feature_config = saved_config
            if self.ear:
                self.ear = None  # frees its buffers first
                self.prepare()

    def has_same_features(self, feature_config: object) -> bool:
        return True

    def wrap_model(self, model: Any) -> Any:
        from ..sound import Listener

        return Listener(self.feature_config, model)

    def convert_example(self, example: Readings) -> Rows:
        return [(feature,) for feature in example]  # as the readings of one channel


class _LatchedOutputs(Outputs):
    """Keeps showing a class until another is predicted. Only the pin for "unknown" pulses.

    A class with no pin changes nothing, unless it is called "off" or nothing else could take the
    only class's pin low.
    """

    def __init__(self, pins: Pins, model: Any, span: Any, source: Input):
        super().__init__(pins, model, span)
        labels = [label for label in model.config.labels if label != "unknown"]
        pwm_labels = [model.config.labels[index] for index, _ in self.pwm_drivers]
        shown = [each for each in labels if each in self._driver_by_label or each in pwm_labels]
        clearing = [each for each in labels if each not in shown and str(each).lower() == "off"]
        self._commands = shown + clearing if clearing or len(shown) > 1 else labels
        self._source = source

    def set_levels(self, answer: Prediction):
        if self.unknown_driver:
            self.unknown_driver(answer == "unknown")
        if answer != self._shown_answer and answer in self._commands:
            Outputs.set_levels(self, answer)

    def set_duties(self, answer: Prediction):
        if self._source.has_new_answer and answer in self._commands:
            Outputs.set_duties(self, answer)


class AudioInput(Input):
    """Reads hops of 128 samples from `microphone`, which is open already or is a name.

    A name is opened within the loop, which survives the errors of that.
    """

    uses_input_pins = False
    kernel_modules, stage_modules = SOUND_KERNELS, (SOUND_STAGE,)
    has_backlog = True
    answer_lifetime = 62  # hops, which is one second

    def __init__(self, smooth: "Smoother | None", microphone: "BlockReader | str"):
        super().__init__(smooth)
        self._name = microphone if isinstance(microphone, str) else None
        self.microphone: Any = None if self._name else microphone
        self._samples = array("h", bytes(2 * HOP))
        self._empty_poll_count = self._flat_hop_count = self._lost_count = 0
        self._pressed_hop_count = self._batch_peak = 0
        self._is_loss_expected = True  # as while the board starts or trains

    @classmethod
    def from_settings(cls, settings: Settings, smooth: "Smoother | None") -> Input:
        """Open the microphone now, before an ESP32's growing heap takes its buffer's memory."""
        from ..microphone import open_microphone

        gc.collect()
        buffer_ms = 250 if gc.mem_free() > _FULL_BUFFER_HEAP_BYTES else 125
        buffer_ms = settings.get("microphone_buffer_ms", buffer_ms)
        source = cls(smooth, open_microphone(settings["inputs"][0], buffer_ms=buffer_ms))
        # Native code must be imported early, as `kernel_modules` is.
        from ..features import spikes  # noqa: F401

        if settings["signals"]["sound"] == "steady":
            from ..features import steady_features  # noqa: F401
        else:
            from ..features import foreground  # noqa: F401
        return source

    def create_example_format(self, settings: Settings) -> ExampleFormat:
        from ..sound import Sound

        signals = settings["signals"]
        return AudioFormat(Sound(signals["sound"] == "steady", signals.get("sound_version", 1)))

    def create_outputs(self, pins: Pins, model: Any, span: Any) -> Outputs:
        if model.feature_config.is_continuous or model.config.is_one_class:
            return Outputs(pins, model, span)
        return _LatchedOutputs(pins, model, span, self)

    def attach(self, controller: Controller):
        from ..sound import Ear

        super().attach(controller)
        model = self._model
        self._ear = getattr(model, "example_format", model).ear or Ear(model.feature_config)
        self.latest_readings = [0]  # the log energy of the middle band

    def poll_readings(self) -> "Readings | None":
        microphone = self.microphone or self._open_microphone()
        if microphone.read_into(self._samples):
            self._empty_poll_count = 0
            self._is_loss_expected = self._buttons and self._model.is_unsaved
            return self._samples
        self._empty_poll_count = self._empty_poll_count or 1
        if microphone.lost != self._lost_count:
            self._handle_loss(microphone.lost)
        return None

    def get_wait_time_us(self) -> int:
        """Training runs in the idle time, since a slice after each hop would be too slow."""
        if not self._empty_poll_count:
            return 0
        if self._buttons and self._buttons.is_training_due():
            self._buttons.poll(None)
            return 0
        if self._empty_poll_count > _MAX_EMPTY_POLLS:
            raise OSError("the microphone gives no samples")
        self._empty_poll_count += 1
        return _POLL_INTERVAL_US

    def poll_example(self, readings: Any) -> "Readings | None":
        ear = self._ear
        is_complete = ear.add(readings)
        self._check_signal()
        is_captured = self._buttons and self._capture_sound(is_complete)
        # A new sound ends the last answer, so that the same word twice gives two answers.
        if is_captured or (ear.is_loud and not ear.is_background):
            self._remaining_lifetime = 0
        return ear.features if is_complete and not is_captured else None

    def reset_state(self):
        super().reset_state()
        self._empty_poll_count = 0

    def close(self):
        if self.microphone:
            self.microphone.close()
        if self._name:
            self.microphone = None

    def _open_microphone(self) -> BlockReader:
        from ..microphone import open_microphone

        self.microphone, self._lost_count = open_microphone(str(self._name), SOUND_RATE), 0
        return self.microphone

    def _handle_loss(self, lost_count: int):
        self._lost_count, faults = lost_count, self._controller.faults
        self._ear.restart()
        if not (self._is_loss_expected or self._controller.steps_until_recovery):
            faults.report("overrun", "samples lost: %d. Make on_change quicker" % lost_count)
            faults.clear("overrun")

    def _check_signal(self):
        """Report a flat signal as a fault, since a connected microphone always has some noise."""
        self.latest_readings[0] = log_energy = self._ear.levels[BAND_COUNT // 2]
        was_flat = self._flat_hop_count == _MAX_FLAT_HOPS
        self._flat_hop_count = 0 if log_energy else min(self._flat_hop_count + 1, _MAX_FLAT_HOPS)
        if was_flat != (self._flat_hop_count == _MAX_FLAT_HOPS):
            faults = self._controller.faults
            faults.set_pin(not was_flat)
            if was_flat:
                faults.clear("microphone")
            else:
                faults.report("microphone", "the microphone's signal is flat: check its wires")

    def _capture_sound(self, is_complete: bool) -> bool:
        """Teach a sound that `is_complete`. Return whether the last hop belongs to teaching."""
        buttons: Any = self._buttons
        ear = self._ear
        if not self._model.model:
            self._model.fit_store_to_heap()  # so that a board with no room reports that at once
        self._pressed_hop_count = 0 if buttons.label is None else self._pressed_hop_count + 1
        if ear.is_continuous:
            if self._pressed_hop_count > CONTINUOUS_FRAMES:
                buttons.begin_example()
        elif ear.is_loud and buttons.pending_label is None:
            if buttons.get_unchanged_ms() > _BUTTON_CLICK_MS:
                buttons.begin_example()
        is_pending = buttons.pending_label is not None
        if is_pending and is_complete:
            self._teach_sound(buttons, ear.peak)
        if ear.is_continuous or not ear.is_active:
            buttons.pending_label = None
        return is_pending or buttons.label is not None

    def _teach_sound(self, buttons: Any, peak: int):
        """Keep only the short sounds whose `peak` is near the loudest of their batch."""
        is_ignored = buttons.pending_label == "unknown"  # such sounds may have any loudness
        if self._ear.is_continuous or is_ignored or buttons.is_batch_empty():
            self._batch_peak = peak
        elif peak > self._batch_peak + _MAX_PEAK_DROP:
            self._model.undo()
        self._batch_peak = max(self._batch_peak, peak)
        if peak >= self._batch_peak - _MAX_PEAK_DROP:
            buttons.add_example(self._ear.features)
