"""Audio on a board: samples -> spectra (MelSpectrum) -> features (Ear) -> labels (Listener)."""

from array import array
from io import BytesIO

from .core.formats import (
    BAND_COUNT,
    CORE_RANGE,
    FRAME,
    FRAME_STRIDE,
    HOP,
    MAX_SOUND_FRAMES,
    RESAMPLED_FRAMES,
    SOUND_RATE,
)
from .core.memory_map import EndpointState
from .core.protocols import Buffer, Integers, Pipeline, Steps, Target, Targets
from .core.stage import Stage
from .core.viper import Any
from .features.cepstra import compute_cepstral_weights
from .features.endpoints import detect_endpoint, detect_window_end, shift_in_hop, store_frame
from .features.fft import PowerSpectrum
from .features.mel import compute_log_energies
from .features.mel_bank import create_mel_bank
from .features.sound_config import Sound as Sound
from .features.sound_config import unpack_sound
from .features.sound_features import (
    compute_cepstra,
    find_peak,
    normalize_cepstra,
    resample_frames,
)
from .features.spikes import remove_spikes
from .storage.modelfile import SOUND


class MelSpectrum:
    """The log energies of `bands` mel bands in a frame of `length` samples taken at `rate` Hz.

    Each is 32 x log2 of the band's energy, so doubling the amplitude adds 64. Silence gives 0.

        spectrum, levels = MelSpectrum(), array("h", [0] * 20)
        spectrum.into(samples, levels)
    """

    def __init__(self, rate: int = 8000, length: int = 256, bands: int = 20):
        self.rate, self.length, self.bands = rate, length, bands
        self._spectrum, self._bank = PowerSpectrum(length), create_mel_bank(rate, length, bands)
        self._levels = _allocate_int16(bands)
        self._scratch: Any = BytesIO(bytearray(4 * length))  # pyright: ignore
        self._samples = self._out = None  # the last buffers that were validated for the kernels

    def into(self, samples: Buffer, out: "Buffer | list[int]"):
        """Write the log energies of `samples`, an array of int16, to `out`, without allocating."""
        if samples is not self._samples or out is not self._out:
            self._check_buffers(samples, out)
        self.compute(samples, self._levels if self._out is None else self._out)
        if self._out is None:
            for band in range(self.bands):
                out[band] = self._levels[band]

    def compute(self, samples: Buffer, out: Buffer):
        """Do `into` without validation. `samples` and `out` must both be arrays of int16."""
        spectrum = self._spectrum
        exponent = spectrum.compute(samples, samples[0])
        compute_log_energies(spectrum.power, exponent, self._bank, out, self.bands)

    def _check_buffers(self, samples: Buffer, out: Any):
        if len(samples) != self.length or len(out) < self.bands:
            raise ValueError("expected %d samples, and room for %d" % (self.length, self.bands))
        if not self.is_16_bit(samples):
            raise TypeError('samples must be an array("h")')
        self._samples, self._out = samples, out if self.is_16_bit(out) else None

    def is_16_bit(self, values: Any) -> bool:
        """Return whether `values` is a buffer of 16-bit items."""
        # An array does not expose its type code, but writing it reports its length in bytes.
        self._scratch.seek(0)
        is_buffer = isinstance(values, array) or isinstance(values, memoryview)
        return is_buffer and self._scratch.write(values) == 2 * len(values)


class Ear:
    """Detects sounds of the type `sound` in a stream of samples, and extracts their `features`."""

    def __init__(self, sound: Sound):
        self.is_continuous, self.features = sound.is_continuous, _allocate_int16(sound.count)
        self._spectrum = MelSpectrum(SOUND_RATE, FRAME, BAND_COUNT)
        self._is_version_1 = sound.version == 1
        # Only the kernels for this type of sound are imported, to save heap.
        if sound.is_continuous:
            from .features.steady_features import compute_band_statistics, compute_textures

            self._compute_band_statistics = compute_band_statistics
            self._compute_textures = compute_textures
        else:
            from .features.foreground import isolate_foreground

            self._isolate_foreground, self._weights = isolate_foreground, compute_cepstral_weights()
        self._dynamic_range, self._mean_weight, self._norm_bias = sound.cepstrum_settings
        self._frame, self.levels = _allocate_int16(FRAME), _allocate_int16(BAND_COUNT)
        self._offsets, self._sums = _allocate_int16(RESAMPLED_FRAMES), _allocate_int16(BAND_COUNT)
        self._frames = _allocate_int16(MAX_SOUND_FRAMES * FRAME_STRIDE)
        self._state = array("i", bytes(4 * (EndpointState.NOISE_FLOORS + BAND_COUNT)))
        self._detect = detect_window_end if sound.is_continuous else detect_endpoint
        self.peak = 0  # the last sound's largest log energy
        self._samples = None  # the last buffer that was validated

    def add(self, samples: Buffer) -> bool:
        """Process the next 128 `samples`, int16 at 8,000 Hz. Return whether `features` are new."""
        if samples is not self._samples:
            if len(samples) != HOP or not self._spectrum.is_16_bit(samples):
                raise ValueError('expected an array("h") of %d samples' % HOP)
            self._samples = samples
        return self.process_hop(samples)

    def process_hop(self, samples: Buffer) -> bool:
        """Do `add` without validating `samples`. `export` translates this, so it calls kernels."""
        frames, levels, out = self._frames, self.levels, self.features
        shift_in_hop(self._frame, samples)
        if not self._is_version_1:
            remove_spikes(self._frame, 0, self._state)
        self._spectrum.compute(self._frame, levels)
        store_frame(levels, frames, self._state)
        count = self._detect(frames, self._state)
        if not (self._is_version_1 or self.is_continuous):
            count = self._isolate_foreground(frames, count, self._state)
        if not count:
            return False
        self.peak = peak = find_peak(frames, count)
        if self.is_continuous:
            self._compute_band_statistics(frames, peak, out)
            if not self._is_version_1:
                self._compute_textures(frames, peak, self._sums, out)
        else:
            resample_frames(frames, count, peak, self._offsets, out)
            floor = peak - self._dynamic_range
            compute_cepstra(frames, floor, self._offsets, self._weights, self._sums, out)
            normalize_cepstra(out, self._mean_weight, self._norm_bias)
        return True

    @property
    def is_active(self) -> bool:
        """Whether a short sound has started, and its end has not been detected yet."""
        return self._state[EndpointState.PEAK] > 0

    @property
    def is_loud(self) -> bool:
        """Whether the last samples were part of that sound."""
        state = self._state
        return self.is_active and (
            state[EndpointState.ACTIVE_FRAMES] == state[EndpointState.STORED_FRAMES]
        )

    @property
    def is_background(self) -> bool:
        """Whether the current sound is fainter than the last, and continues its background."""
        state = self._state
        is_fainter = state[EndpointState.PEAK] < self.peak - CORE_RANGE
        return is_fainter and state[EndpointState.BACKGROUND] > 0

    def restart(self):
        """Discard any partial sound and the noise floor. Call this after a gap in the samples."""
        for index in range(EndpointState.NOISE_FLOORS):
            self._state[index] = 0
        for index in range(HOP, FRAME):
            self._frame[index] = 0


class Listener(Stage):
    """Feeds the features of `sound` to `model`. `learn`, `fit` and `predict` take those features.

    model = load("words.model")
    if model.add(samples):
        print(model.decide())
    """

    def __init__(self, sound: Sound, model: Pipeline):
        if model.config.inputs != sound.count:
            raise ValueError("the model needs sound.count inputs, which is %d" % sound.count)
        super().__init__(model)
        self.feature_config: Sound = sound  # pyright: ignore[reportIncompatibleVariableOverride]
        self.sections[SOUND] = sound.pack_section()
        self.ear: Ear | None = None  # created on first use, since a teacher's models share one
        if not self.base_model.is_scaled:
            from .training.presets import set_scaling

            set_scaling(self.base_model, sound.pack_scaling())
        if model.novelty_detector:
            self.monitor_features(sound, self.base_model.call_state[0])

    def add(self, samples: Buffer) -> bool:
        """Process the next 128 `samples`. Return whether there is a new sound to `decide` on."""
        if not self.ear:
            self.ear = Ear(self.feature_config)
        return self.ear.add(samples)

    def decide(self) -> Target:
        """Return the prediction for the last sound."""
        if not self.ear:
            raise ValueError("no sound has been heard: add samples first")
        return self.model.predict(self.ear.features)

    def iter_fit_steps(
        self, rows: Any, targets: Targets, epochs: "int | None", order: "Integers | None"
    ) -> Steps:
        """Train as `Model.iter_fit_steps` does on `rows`, `targets`, `epochs` and `order`.

        With an `order`, `rows` are a replay buffer's packed examples, and are unpacked in place.
        """
        for index in range(len(rows) if order else 0):
            rows[index] = array("h", rows[index].read_channel(0))
            yield
        yield from self.model.iter_fit_steps(rows, targets, epochs, order)


def load_stage(model: Pipeline, section: bytes) -> Listener:
    """Return `model` wrapped in the stage that the model file's `section` describes."""
    return Listener(unpack_sound(section, model.config.inputs), model)


def _allocate_int16(count: int) -> array:
    values = array("h", range(count))  # from bytes, it would need two free blocks of its size
    for index in range(count):
        values[index] = 0
    return values
