"""Keeps the examples with the lowest confidence, which `pull` fetches as a table to label.

The file has each example's confidence, then the index of each one's oldest reading, and then the
input's snapshots. All of it is allocated at once.
"""

import os
from array import array

from ..core.ctrl_c import suppress_ctrl_c
from ..core.formats import PROBABILITY_ONE
from ..core.protocols import Controller, Prediction
from ..core.viper import const

_FIRST_WRITE_S = const(60)
_WRITE_INTERVAL_S = const(3600)  # bounds the wear of the flash
_MAX_INTERVAL_S = const(1 << 20)
_FAULT_KEY = "low confidence"


class UncertaintySampler:
    """An Observer of `controller` that keeps `count` examples in the file at `path`.

    Each interval contributes its example of lowest confidence. While the answer stays the same the
    intervals double, so that one long period of low confidence does not displace all others.
    """

    def __init__(self, controller: Controller, path: str, count: int):
        self._controller, self._source, self._path = controller, controller.source, path
        self._get_confidence = controller.model.confidence
        self._snapshots = [self._source.allocate_snapshot() for _ in range(count)]
        self._confidences = array("H", [PROBABILITY_ONE] * count)
        self._oldest_indices = array("H", [0] * count)
        self._answer: Prediction = None
        # An example whose confidence is below the threshold replaces the one in the slot.
        self._slot = self._threshold = self._elapsed_s = self._model_version = 0
        self._interval_s, self._seconds_until_write, self._is_unsaved = 1, _FIRST_WRITE_S, False
        try:
            with open(path, "rb") as stream:
                for buffer in self._get_buffers():
                    stream.readinto(buffer)
        except OSError:
            pass  # there is no file yet
        self._select_slot()
        self.on_step = self.on_step  # an instance attribute is found faster

    def on_step(self, answer: Prediction):
        if answer is not self._answer:
            self._answer, self._interval_s = answer, 1
        if answer is not None and self._source.has_new_answer:
            confidence = self._get_confidence()
            if confidence < self._threshold:
                self._store_example(confidence)

    def on_second(self):
        self._check_model_version()
        self._elapsed_s += 1
        if self._elapsed_s >= self._interval_s:
            self._elapsed_s, self._interval_s = 0, min(2 * self._interval_s, _MAX_INTERVAL_S)
            self._select_slot()
        if self._seconds_until_write:
            self._seconds_until_write -= 1
        elif self._is_unsaved and self._source.request_pause():
            self._seconds_until_write = _WRITE_INTERVAL_S
            self.close()

    @suppress_ctrl_c
    def close(self):
        """Write the file if it has changed. Sampling may continue afterwards."""
        self._check_model_version()
        buttons, faults = self._controller.buttons, self._controller.faults
        if not self._is_unsaved or (buttons and buttons.trainer.is_unsaved):
            return  # the snapshots would be read with the scaling of the model that is in flash
        temp_path = self._path + ".draft"
        try:
            with open(temp_path, "wb") as stream:
                for buffer in self._get_buffers():
                    stream.write(buffer)
            os.rename(temp_path, self._path)
        except OSError as error:
            faults.report(_FAULT_KEY, "cannot save %s: %r" % (self._path, error))
        else:
            self._is_unsaved = False
            faults.clear(_FAULT_KEY)

    def _get_buffers(self) -> "list[array]":
        return [self._confidences, self._oldest_indices] + self._snapshots

    def _store_example(self, confidence: int):
        self._check_model_version()
        self._oldest_indices[self._slot] = self._source.copy_snapshot(self._snapshots[self._slot])
        self._confidences[self._slot] = self._threshold = confidence
        self._is_unsaved = True

    def _select_slot(self):
        """Select the example of highest confidence. Ties, as of "unknown", go round robin."""
        confidences = self._confidences
        max_confidence = max(confidences)
        self._slot = (self._slot + 1) % len(confidences)
        while confidences[self._slot] != max_confidence:
            self._slot = (self._slot + 1) % len(confidences)
        self._threshold = max_confidence or 1

    def _check_model_version(self):
        """Discard all examples after training, since the new model has another scaling."""
        buttons = self._controller.buttons
        if buttons and buttons.model_version != self._model_version:
            self._model_version, self._is_unsaved = buttons.model_version, False
            self._threshold = PROBABILITY_ONE
            for slot in range(len(self._confidences)):
                self._confidences[slot] = PROBABILITY_ONE
            try:
                suppress_ctrl_c(os.remove)(self._path)
            except OSError:
                pass
