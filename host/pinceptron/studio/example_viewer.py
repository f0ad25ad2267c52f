"""The enlarged view of one batch of examples, which plays it if it is audio."""

from base64 import b64encode
from io import BytesIO

import numpy as np
import soundfile

from ..figures.renderers import RENDERERS
from ..figures.subsampling import sample_indices
from .page import SENSORS_MACROS as MACROS
from .project import Project

_MAX_CHANNELS, _MAX_POINTS = 8, 2000


def render_batch(project: Project, batch_id: int) -> str:
    """Return the HTML for the batch of `project` with `batch_id`, or none if it has no such one."""
    if not (batch := next((item for item in project.batches if item.batch_id == batch_id), None)):
        return ""
    indices, strips = sample_indices(len(batch.rows), _MAX_POINTS), []
    for name, values in zip(project.channels[:_MAX_CHANNELS], batch.rows.T, strict=False):
        low, high = values.min(), values.max()
        y = (high - values[indices]) / (high - low or 1)
        x = indices / max(1, len(values) - 1)
        strips.append((name, low, high, " ".join(map("{:.4f},{:.3f}".format, x, y, strict=True))))
    image_url = audio_url = ""
    if project.modality.clip_directory:
        [image_url] = RENDERERS[project.modality.extractor_type].render_thumbnails([batch.rows])
        soundfile.write(
            wav := BytesIO(), batch.rows.astype(np.int16), int(project.rate_hz), format="WAV"
        )
        audio_url = f"data:audio/wav;base64,{b64encode(wav.getvalue()).decode()}"
    title = f"{batch.label}, {len(batch.rows) / project.rate_hz:.2f} s"
    return str(MACROS.render_viewer(title, strips, image_url, audio_url))
