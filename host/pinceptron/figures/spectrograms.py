"""Spectrograms of audio examples, grouped by class."""

import numpy as np
from bokeh.models import LinearColorMapper
from bokeh.palettes import Blues256

from pinceptron_device.core.formats import DYNAMIC_RANGE, HOP, SOUND_RATE

from ..pipeline.extractors.audio_clips import SoundTable
from .page import Panel
from .style import create_figure, set_tick_labels
from .subsampling import sample_indices

_MAX_EXAMPLES_PER_CLASS = 5
_GAP_S = 0.08  # between two spectrograms


def create_spectrogram_panel(table: SoundTable) -> Panel:
    """Return a panel with a row of spectrograms per class of `table`, each relative to its peak."""
    assert table.targets is not None
    class_indices = np.unique(table.targets)
    images, max_x = [], 0.0
    for y, class_index in enumerate(class_indices):
        rows, x = np.flatnonzero(table.targets == class_index), 0.0
        for row in rows[sample_indices(len(rows), _MAX_EXAMPLES_PER_CLASS)]:
            energies = table.compute_spectrogram(row)
            duration_s = len(energies) * HOP / SOUND_RATE
            image = (energies - energies.max()).T[::-1].astype(np.int16)  # the y axis points down
            images.append({"image": image, "x": x, "y": y - 0.45, "dw": duration_s})
            x += duration_s + _GAP_S
        max_x = max(max_x, x)
    data = {column: [image[column] for image in images] for column in images[0]}
    class_count = len(class_indices)
    plot = create_figure(90 + 48 * class_count, (0, max_x), (class_count - 0.5, -0.5), "seconds")
    mapper = LinearColorMapper(Blues256[::-1], low=-DYNAMIC_RANGE, high=0)
    plot.image(**{column: column for column in data}, dh=0.9, color_mapper=mapper, source=data)
    plot.grid.visible = False
    set_tick_labels(plot.yaxis[0], [table.classes[index] for index in class_indices])
    caption = (
        f"Up to {_MAX_EXAMPLES_PER_CLASS} training examples of each class, as the board hears "
        "them. Time runs to the right, pitch rises from 100 to 3,800 Hz, and darker is louder."
    )
    return Panel("spectrograms", "Spectrograms", caption, plot)
