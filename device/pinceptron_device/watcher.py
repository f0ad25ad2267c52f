"""Constructs a Controller for windows, or for smoothed answers."""

from .controller import Controller
from .core.protocols import Pins, Predictor, Smoother, Trigger
from .core.values import check_callback, check_flag, check_range


class Watcher(Controller):
    """Watcher(pins, load("wand.model"), rate=50, trigger=Motion(400)).run()

    `pins`, `model` and `span` are as for a Controller. `rate` is the readings a second, by default
    the window's. `trigger` is as for a `Stream`, and `smooth` is a `Hold` or a `Vote`. With
    `blocks`, DMA samples the inputs, which must all be analog, and there is no `trigger`.

    With windows, call `step` more often than `rate`.
    """

    def __init__(
        self,
        pins: Pins,
        model: Predictor,
        span: "tuple[float, float]" = (0, 1),
        *,
        rate: "float | None" = None,
        trigger: "Trigger | bool | None" = None,
        smooth: "Smoother | None" = None,
        blocks: bool = False,
    ):
        check_callback("smooth", smooth)
        check_flag("blocks", blocks)
        check_range("rate", rate or 0, 0, 1e9)
        if (trigger or blocks) and not model.feature_config:
            raise ValueError("trigger and blocks need a model with a window")
        if trigger and blocks:
            raise ValueError("blocks=True takes no trigger")
        if trigger is None and (smooth or blocks):
            trigger = False
        if blocks:
            from .inputs.block_window_input import BlockWindowInput

            source = BlockWindowInput(smooth, rate, trigger)
        elif model.feature_config:
            from .inputs.window_input import WindowInput

            source = WindowInput(smooth, rate, trigger)
        else:
            from .inputs.row_input import RowInput

            source = RowInput(smooth, rate)
        super().__init__(pins, model, span, source)
