"""The check of audio features: for the same samples, a board's must equal the reference's."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from pinceptron_device.core.formats import BAND_COUNT, HOP, SOUND_RATE
from pinceptron_device.features.sound_config import Sound

from ..boards.connection import Connection
from ..boards.rpc import rpc_check
from ..errors import CrossCheckError
from ..pipeline.extractors.audio_clips import Samples, SoundTable
from ..reference import Integers, sounds, spectra
from .margin import FAILURE_HINT, Margin, find_worst_margin, merge_margins
from .remote_model import RemoteModel, iter_payloads

_TIMEOUT_S = 10  # audio is slow to send, so no further file is started after this
_MAX_HOPS = 500  # that are sent of one file


class _BandMargin(Margin):
    def describe_coverage(self) -> str:
        seconds = self.count // BAND_COUNT * HOP / SOUND_RATE
        return f"The board's spectra and features were compared for {seconds:,.1f} s of sound."


def check_sounds(remote: RemoteModel, table: SoundTable) -> tuple[Integers, dict[str, Margin]]:
    """Check `remote` on the audio of `table`. Return its results, and its bands' margin."""
    results, margin = remote.predict(table.rows), merge_margins(_check_files(remote, table))
    return results, {"a band": _BandMargin(margin.count, margin.gap, margin.bound)}


def _check_files(remote: RemoteModel, table: SoundTable) -> Iterator[Margin]:
    """Check files in random order until the timeout, and yield each one's margin to float."""
    deadline = time.monotonic() + _TIMEOUT_S
    for index in np.random.default_rng(0).permutation(np.unique(table.files)):
        name = table.paths[index] if table.paths else "the samples"
        remote.connection.report(f"Playing {name} to the board")
        samples = table.streams[index]
        samples = samples[: min(_MAX_HOPS, len(samples) // HOP) * HOP]
        actual = remote.run_with_reconnect(partial(_send_samples, remote.connection, samples))
        if actual != _compute_expected_reply(samples, table.config):
            raise CrossCheckError(
                f"Cross-check failed for {name}: the board's spectra or features differ from the "
                f"reference's. {FAILURE_HINT}"
            )
        frames = np.vstack(list(sounds.iter_frame_blocks(samples, table.config)))
        yield find_worst_margin(*spectra.compute_level_errors(frames, SOUND_RATE, BAND_COUNT))[0]
        if time.monotonic() > deadline:
            return


def _send_samples(connection: Connection, samples: Samples) -> bytes:
    return b"".join(
        connection.call(rpc_check.detect_segments, index == 0, data=data)
        for index, data in enumerate(iter_payloads(samples.reshape(-1, HOP)))
    )


def _compute_expected_reply(samples: Samples, config: Sound) -> bytes:
    """Return, for each hop, its levels, whether a sound ends there, and that sound's features."""
    levels = sounds.compute_levels(samples, config)
    features = {index: row for _, index, row in sounds.detect_segments(levels, config)}
    hops = ((row, [index in features], features.get(index, ())) for index, row in enumerate(levels))
    return np.concatenate([part for hop in hops for part in hop]).astype("<i2").tobytes()
