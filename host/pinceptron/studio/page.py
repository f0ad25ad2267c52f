"""The base class of both pages: templates, widget factories and redrawing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy.ma  # noqa: F401 (otherwise contourpy imports it, slowly, during the first redraw)
from bokeh.document import Document
from bokeh.models import Button, CustomJS, Div, NumericInput, RadioButtonGroup, TextInput
from jinja2 import ChoiceLoader, PackageLoader

from ..figures.page import TEMPLATES as FIGURE_TEMPLATES
from ..figures.style import get_color, get_symbol
from ..formatting import format_count
from .frame_limiter import FrameLimiter
from .worker import Job, Worker

type ChangeHandler = Callable[[Any], str | None]  # a job that takes a widget's new value

MODEL_TYPES = ("perceptron", "adaline", "logistic", "mlp")
_MODEL_TYPE_LABELS = ("Perceptron", "Adaline", "Logistic", "Hidden layer")

_LOADERS = [PackageLoader(__package__), PackageLoader("pinceptron.figures")]
_TEMPLATES = FIGURE_TEMPLATES.overlay(loader=ChoiceLoader(_LOADERS))
_TEMPLATES.globals |= {
    "get_color": get_color,
    "get_symbol": get_symbol,
    "format_count": format_count,
}
_WIDGET_CSS = _TEMPLATES.get_template("widgets.css").render()

# Each macro renders the HTML of one dynamic part of a page, and escapes its arguments.
_MACROS: Any = _TEMPLATES.get_template("macros.html").module
PLAYGROUND_MACROS: Any = _TEMPLATES.get_template("playground_macros.html").module
SENSORS_MACROS: Any = _TEMPLATES.get_template("sensors_macros.html").module


class Page(ABC):
    """One browser tab: `document`, laid out by the template `name`, with commands run by `worker`.

    The `add_...` methods put a widget in the template's slot `name`, and return the widget.
    """

    def __init__(self, document: Document, worker: Worker, name: str) -> None:
        self.worker, self._document = worker, document
        self._is_drawing = False
        document.title = f"pinceptron {name}"
        document.template = _TEMPLATES.get_template(f"{name}.html")
        document.template_variables["page"] = name
        # The page reports a lost server itself, and only a reload reconnects it.
        document.config.update(reconnect_session=False, notify_connection_status=False)
        document.js_on_event("connection_lost", CustomJS(code="showDisconnected()"))
        self._board, self._notification = self.add_text("board"), self.add_text("notification")
        # Any job's result replaces the notification.
        self._dismiss = self.add_button("dismiss", "Dismiss", lambda: None, needs_board=False)

    @abstractmethod
    def update_widgets(self) -> None:
        """Make the widgets show the current state."""

    def attach(self) -> None:
        """Draw the first frame, and redraw on the worker's changes until the tab closes."""
        self._redraw()
        limiter = FrameLimiter(self._document, self._redraw)
        mark_pressed = CustomJS(code="requestAnimationFrame(markPressedButtons)")
        limiter.sequence.js_on_change("tags", mark_pressed)
        listener = limiter.request_frame
        self.worker.listeners.add(listener)
        self._document.on_session_destroyed(lambda _: self.worker.listeners.discard(listener))

    def add_widget(self, name: str, widget: Any) -> Any:
        """Add `widget` as `name`. Bokeh sends only the events that were subscribed before this."""
        widget.name = name
        self._document.add_root(widget)
        return widget

    def add_figures(self, **plots: Any) -> None:
        """Add `plots` by slot name, each stretched to fill its slot."""
        for name, plot in plots.items():
            self.add_widget(name, plot).update(sizing_mode="stretch_both", height=None)

    def add_text(self, name: str) -> Div:
        """Add an empty HTML element as `name`."""
        return self.add_widget(name, apply_style(Div(disable_math=True)))

    def add_text_input(self, name: str, title: str, **properties: Any) -> TextInput:
        """Add a text input as `name`, with the label `title` and Bokeh `properties`."""
        return self.add_widget(name, apply_style(TextInput(title=title, **properties)))

    def add_number_input(self, name: str, title: str, **properties: Any) -> NumericInput:
        """Add a float input as `name`, with the label `title` and Bokeh `properties`."""
        widget = NumericInput(title=title, mode="float", **properties)
        return self.add_widget(name, apply_style(widget))

    def add_button(
        self, name: str, label: str, job: Job, *, needs_board: bool = True, **properties: Any
    ) -> Button:
        """Add a button as `name`, with `label` and Bokeh `properties`, that runs `job`.

        Unless it `needs_board` (True), the job bypasses the queue and works while disconnected.
        """
        button = apply_style(Button(label=label, **properties))
        dispatch = self.worker.submit_job if needs_board else self.worker.run_job
        button.on_click(lambda: dispatch(job))
        return self.add_widget(name, button)

    def add_radio_group(
        self, name: str, labels: Sequence[str], handler: ChangeHandler, flex_basis: str = "auto"
    ) -> RadioButtonGroup:
        """Add buttons for `labels` as `name`, which pass the selected index to `handler`.

        `flex_basis` ("auto") is each button's preferred CSS width.
        """
        group = RadioButtonGroup(labels=list(labels), styles={"--flex-basis": flex_basis})
        return self.add_widget(name, self.bind_handler(apply_style(group), handler, "active"))

    def add_model_type_group(self, handler: ChangeHandler) -> RadioButtonGroup:
        """Add the buttons that pass one of `MODEL_TYPES` to `handler`."""
        return self.add_radio_group(
            "model_type", _MODEL_TYPE_LABELS, lambda index: handler(MODEL_TYPES[index]), "40%"
        )

    def bind_handler(self, widget: Any, handler: ChangeHandler, attribute: str = "value") -> Any:
        """Run `handler` on the worker when the user changes `attribute` ("value") of `widget`.

        Changes made by `update_widgets` are ignored. Return `widget`.
        """

        def handle_change(_name: str, _old: Any, new: Any) -> None:
            if not self._is_drawing:
                self.worker.submit_job(lambda: handler(new))

        widget.on_change(attribute, handle_change)
        return widget

    def _redraw(self) -> None:
        worker, is_disconnected = self.worker, self.worker.is_disconnected
        self._is_drawing = True
        try:
            self._board.text = _MACROS.render_board(worker.connection.board, is_disconnected)
            self._notification.text = _MACROS.render_notification(
                worker.notification, is_disconnected
            )
            self._dismiss.visible = bool(worker.notification.text)
            self._notification.visible = self._dismiss.visible or is_disconnected
            self.update_widgets()
        finally:
            self._is_drawing = False


def apply_style(widget: Any) -> Any:
    """Give `widget` the studio's stylesheet and the full width of its slot, and return it."""
    widget.update(sizing_mode="stretch_width", margin=0, stylesheets=[_WIDGET_CSS])
    return widget
