"""Synthetic words, claps and continuous noises, each with a random pitch, speed and gain."""

import numpy as np
import soundfile

from pinceptron.samples import synthesize_word

SAMPLE_RATE_HZ = 8000


def synthesize_clap(rng, count=1):
    decays = [np.exp(-np.arange(rng.integers(1200, 1500)) / 130) for _ in range(count)]
    sound = np.concatenate(decays)
    return sound * np.convolve(rng.normal(size=len(sound)), [1, 1, -1, -1], "same") / 6


def synthesize_whistle(rng, low=1200, high=2200):
    pitch = np.linspace(low, high, rng.integers(2500, 4000)) * rng.uniform(0.97, 1.03)
    return np.sin(2 * np.pi * pitch.cumsum() / SAMPLE_RATE_HZ) * np.hanning(len(pitch)) ** 0.3


def synthesize_continuous(name, rng, seconds):
    times, white_noise = (
        np.arange(seconds * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ,
        rng.normal(size=seconds * SAMPLE_RATE_HZ),
    )
    return {
        "quiet": white_noise / 1000,
        "tap": np.diff(white_noise, prepend=0) / 20,
        "fan": np.convolve(white_noise, np.hanning(24), "same") / 40,
        "alarm": np.sin(2 * np.pi * 3100 * times) * (times % 0.5 < 0.25) / 3 + white_noise / 1000,
    }[name]


def synthesize_talk(rng, sample_count):
    """Return `sample_count` samples of one word after another, with no pauses."""
    words = [synthesize_word("hello", rng) for _ in range(sample_count // 1500 + 1)]
    return np.concatenate(words)[:sample_count]


def add_spikes(sound, rng, rate_hz=10):
    """Return `sound` with about `rate_hz` spikes a second, of 400 steps of a 12-bit ADC."""
    is_spike = rng.random(len(sound)) < rate_hz / SAMPLE_RATE_HZ
    return sound + is_spike * rng.choice([-1, 1], len(sound)) * 400 / 2048


def mix_with_background(sounds, rng, rate=SAMPLE_RATE_HZ, pause_s=0.5, noise=0.001):
    """Concatenate `sounds` at random gains, `pause_s` apart, plus noise of deviation `noise`."""
    pause = np.zeros(round(pause_s * rate))
    parts = [part for sound in sounds for part in (sound * rng.uniform(0.1, 0.6), pause)]
    signal = np.concatenate([pause, *parts])
    return signal + noise * rng.normal(size=len(signal))


def to_pcm16(sound):
    return np.rint(sound * 32767).astype(np.int16)


def save_wav(path, sound, rate=SAMPLE_RATE_HZ, subtype="PCM_16"):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sound, rate, subtype)
    return path


def save_words(directory, names=("on", "off", "dim"), count=5, seed=0):
    rng = np.random.default_rng(seed)
    for name in names:
        for index in range(count):
            save_wav(
                directory / name / f"{index}.wav",
                mix_with_background([synthesize_word(name, rng)], rng),
            )
    return directory
