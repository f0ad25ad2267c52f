"""The widgets and figures of the playground page."""

from bokeh.document import Document
from bokeh.events import DoubleTap, PressUp, Tap

from pinceptron_device.core.formats import REGRESSION

from ..errors import InputError
from ..figures.boundary import BoundaryPlot
from ..figures.curves import LearningCurvePlot
from ..figures.projection import Projection
from ..figures.style import get_symbol
from .datasets import DATASETS
from .page import MODEL_TYPES, Page
from .page import PLAYGROUND_MACROS as MACROS
from .playground import Playground
from .playground_state import EARLIER_DATASET, LEARNING_RATES, OWN_DATASET, PlaygroundState
from .project import ExampleBatch, Project
from .storage import Storage
from .worker import Worker

_DATASET_NAMES = *DATASETS, OWN_DATASET, EARLIER_DATASET
_ERROR_SERIES = "training, board"


class PlaygroundPage(Page):
    """Shows `playground` in `document`, controls it through `worker`, and saves to `storage`."""

    def __init__(
        self, document: Document, worker: Worker, playground: Playground, storage: Storage
    ) -> None:
        super().__init__(document, worker, "playground")
        self._playground, self._storage = playground, storage
        self._drawn_state: PlaygroundState | None = None
        self._class_index = 0  # of the points that the user adds

        self._dataset = self.add_radio_group(
            "dataset",
            _DATASET_NAMES,
            lambda index: playground.load_dataset(_DATASET_NAMES[index]),
            "28%",
        )
        self._point_class = self.add_radio_group("point_class", [], self._select_class)
        self.add_button("add_class", "Add class", playground.add_class)
        x, y = (self.add_number_input(name, name, value=0) for name in "xy")
        self.add_button("add_point", "Place", lambda: self._add_point(x.value, y.value))
        self._model_type = self.add_model_type_group(
            lambda name: playground.reset_model(model_type=name)
        )
        self._learning_rate = self.add_radio_group(
            "learning_rate",
            list(map(str, LEARNING_RATES)),
            lambda index: playground.set_learning_rate(LEARNING_RATES[index]),
        )
        self.add_button("run", "Run", playground.start_run, button_type="primary")
        self.add_button("pause", "Pause", playground.stop)
        self.add_button("step", "Step", playground.train_step, button_type="primary")
        self.add_button("undo", "Undo", playground.undo)
        self.add_button("redo", "Redo", playground.redo)
        self.add_button("reset", "Reset", playground.reset_model)
        self.add_button("save_examples", "Save CSV", self._save_points, needs_board=False)
        self.add_button("save_model", "Save model", self._save_model, needs_board=False)

        self._status, self._weight_update, self._weights, self._network = map(
            self.add_text, ("status", "weight_update", "weights", "network")
        )
        self._boundary = BoundaryPlot(has_tooltips=False)
        self._curve = LearningCurvePlot("wrong", {_ERROR_SERIES: ()}, is_fraction=True)
        self._curve.plot.yaxis.ticker.desired_num_ticks = 3
        for event in (Tap, DoubleTap, PressUp):  # a click, a quick second click, and a long press
            self._boundary.plot.on_event(event, self._handle_tap)
        self.add_figures(boundary=self._boundary.plot, curve=self._curve.plot)

    def update_widgets(self) -> None:
        """Redraw if the state has changed, or to revert a selection that was rejected."""
        state, previous = self._playground.state, self._drawn_state
        if state is previous and not self.worker.notification.is_error:
            return
        self._drawn_state, points, boundary = state, state.points, self._boundary
        projection = Projection.create_identity(*points.plot_bounds)
        boundary.set_axes(projection, points.features, points.classes)
        boundary.plot.legend.ncols = len(points.classes)
        boundary.set_points(points.rows, points.targets, state.error_mask & state.has_trained)
        has_confidence = state.model.config.output > REGRESSION
        boundary.set_model(
            state.model if state.has_trained else None, shows_confidence=has_confidence
        )
        boundary.set_cursor(points.rows[state.last_step[0]] if state.last_step else None)
        self._status.text = MACROS.render_status(state)
        self._weight_update.text = MACROS.render_weight_update(state)
        self._weights.text = MACROS.render_weights(state)
        self._network.text = MACROS.render_network(state)
        self._curve.set_series({_ERROR_SERIES: state.error_rates})
        self._update_controls(state)

    def _update_controls(self, state: PlaygroundState) -> None:
        classes, name = state.points.classes, state.dataset_name
        self._class_index = min(self._class_index, len(classes) - 1)
        labels = [f"{get_symbol(index)} {name}" for index, name in enumerate(classes)]
        self._point_class.update(labels=labels, active=self._class_index)
        self._dataset.active = _DATASET_NAMES.index(name if name in DATASETS else OWN_DATASET)
        self._model_type.active = MODEL_TYPES.index(state.model_type)
        self._learning_rate.active = LEARNING_RATES.index(state.learning_rate)

    def _select_class(self, index: int) -> None:
        self._class_index = index

    def _add_point(self, x: float | None, y: float | None) -> None:
        if x is None or y is None:
            raise InputError("Type a number for both x and y, or click in the plot.")
        self._playground.add_point(x, y, self._class_index)

    def _handle_tap(self, tap: Tap) -> None:
        if self._playground.state.points.contains_position(tap.x, tap.y):
            self.worker.submit_job(lambda: self._add_point(tap.x, tap.y))

    def _save_points(self) -> str:
        points = self._playground.state.points
        labels = (points.classes[target] for target in points.targets)
        batches = tuple(map(ExampleBatch, labels, points.rows[:, None], strict=True))
        project = Project(channels=points.features, classes=points.classes, batches=batches)
        return self._storage.save_examples(project)

    def _save_model(self) -> str:
        state = self._playground.state
        return self._storage.save_model(state.model if state.has_trained else None)
