"""The whole module of a linear regression that predicts by its formula, for every architecture."""

from array import array

from pinceptron_device.regression.formula import compute_terms, create_decoder, decode_terms
from pinceptron_device.regression.formula_kernel import create_formula_predictor

from .generated import _FORMULA, _WEIGHTS
from .macros import HAS_VIPER, INPUT_COUNT, TARGET_CENTRE, TARGET_STEP

_decode = create_decoder(TARGET_CENTRE, TARGET_STEP)


def scale(readings):
    """Return `readings` scaled, as a new list for `classify`."""
    return compute_terms(_FORMULA, readings)


def classify(inputs):
    """Return the prediction for `inputs`, a list from `scale`."""
    if not isinstance(inputs, list) or len(inputs) != INPUT_COUNT:
        raise ValueError("classify takes what scale returns: for readings, use predict")
    return decode_terms(_FORMULA, _WEIGHTS, inputs, _decode)


if HAS_VIPER:
    predict = create_formula_predictor(_FORMULA, array("i", _WEIGHTS), _decode)
else:

    def predict(readings):
        """Return the prediction for `readings`, which has a number for each of COLUMNS."""
        return classify(scale(readings))
