"""One card per class: its name, its record button, its probability bar and its thumbnails."""

from functools import partial

from bokeh.models import Button, Column, Div, Row, TextInput

from ..figures.renderers import RENDERERS
from .page import SENSORS_MACROS as MACROS
from .page import Page, apply_style
from .project import Project
from .project_model import Prediction, find_shadowed_classes
from .replay import ReplaySource
from .sensor_session import SensorSession


class ClassCards:
    """The cards on `page`, whose controls edit `session`."""

    def __init__(self, page: Page, session: SensorSession) -> None:
        self._page, self._session = page, session
        self._column = page.add_widget("classes", apply_style(Column(spacing=6)))
        self._unknown_meter = page.add_text("unknown")
        self._classes: tuple[str, ...] = ()  # as the page shows them
        self.shadowed_classes: set[str] = set()

    def update_batches(
        self, project: Project, previous: Project | None, replay: ReplaySource | None
    ) -> None:
        """Show the classes and batches of `project`, and what `replay` plays for each class.

        If the classes equal those of `previous`, the names stay as typed: an edit may be queued.
        """
        cards = self._column.children[: len(project.classes)]
        cards += map(self._create_card, range(len(cards), len(project.classes)))
        render = RENDERERS[project.modality.extractor_type].render_thumbnails
        urls = render([batch.rows for batch in project.batches]) if project.batches else []
        thumbnails = dict(zip(project.batches, urls, strict=True))
        self._classes, self.shadowed_classes = project.classes, find_shadowed_classes(project)
        simulated_classes = replay.map_classes(project) if replay else {}
        for index, (card, name) in enumerate(zip(cards, project.classes, strict=True)):
            controls, gallery = card.children
            if not previous or previous.classes != project.classes:
                controls.children[0].value = name
            gallery.text = MACROS.render_batches(
                project,
                index,
                thumbnails,
                name in self.shadowed_classes,
                simulated_classes.get(name),
            )
        self._column.children = cards

    def update_meters(self, project: Project, prediction: Prediction | None) -> None:
        """Show the example counts of `project` and the probabilities of `prediction`."""
        probabilities = prediction.probabilities if prediction else {}
        pressed_index = self._session.presses.pressed_class_index
        for index, card in enumerate(self._column.children):
            meter = card.children[0].children[1]
            meter.text = MACROS.render_class_meter(
                project, index, probabilities, index == pressed_index
            )
        self._unknown_meter.text = MACROS.render_unknown_meter(project, probabilities)

    def _create_card(self, index: int) -> Column:
        page, edit, number = self._page, self._session.apply_edit, index + 1
        name_input = apply_style(TextInput(title=f"Name of class {number}", max_length=40))
        name_input.css_classes = ["hidden-label", f"name-{index}"]
        page.bind_handler(name_input, lambda name: edit(lambda p: p.with_class_name(index, name)))
        record_button = _create_button(f"Hold {number}", [f"record-{index}"], 96)
        record_button.button_type = "primary"
        remove_button = _create_button("Remove", ["removes", f"remove-{index}"], 76)
        remove_button.on_click(partial(self._remove_class, index))
        meter, gallery = (apply_style(Div(disable_math=True)) for _ in range(2))
        name_input.styles = meter.styles = {"flex": "1 1 160px", "min-width": "0"}
        children = [name_input, meter, record_button, remove_button]
        controls = apply_style(Row(children=children, spacing=4, css_classes=["controls"]))
        return apply_style(Column(children=[controls, gallery], spacing=4, css_classes=["card"]))

    def _remove_class(self, index: int) -> None:
        for name in self._classes[index : index + 1]:
            self._page.worker.submit_job(partial(self._session.remove_class, name))


def _create_button(label: str, css_classes: list[str], width: int) -> Button:
    button = apply_style(Button(label=label, css_classes=css_classes))
    button.update(sizing_mode="fixed", width=width, height=36)
    return button
