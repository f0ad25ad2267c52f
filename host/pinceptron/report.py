"""A self-contained HTML report of a training run or a stored model. See docs/report.md."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from .figures.page import Panel, render_page, wrap_in_iframe
from .figures.panels import iter_model_panels, iter_training_panels
from .files import check_output_path, write_atomically
from .formatting import format_count
from .metrics import Score
from .model import Model
from .training.train import Outcome

_SIGNATURE = b'<meta name="generator" content="pinceptron report">'

type Metric = tuple[str, str, str]  # its name, its value, and a line of detail


class Header(NamedTuple):
    """The text above the panels."""

    summary: str
    metrics: Sequence[Metric]
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()


class Report:
    """The report of `source`, which is the result of `train` or a model.

    It may also be a list of results, one for each output of a regression. It displays itself
    in a notebook, as does each value of `panels`, a dict keyed by panel name.
    """

    def __init__(self, source: Outcome | Model | Sequence[Outcome]) -> None:
        if isinstance(source, Model):
            parts = [_create_part(output) for output in source.outputs]
        else:
            parts = list(map(_create_part, source if isinstance(source, Sequence) else [source]))
        self._title, self._header, panels = _join_parts(parts) if parts[1:] else parts[0][1:]
        self.panels = {panel.name: panel for panel in panels}

    def render_html(self) -> str:
        """Return the complete page."""
        return render_page(self._title, list(self.panels.values()), **self._header._asdict())

    def save(self, path: Path | str) -> None:
        """Write the page to `path`. An existing file is overwritten only if it is a report."""
        check_report_path(path)
        write_atomically(path, self.render_html().encode(errors="replace"))

    def _repr_html_(self) -> str:
        return wrap_in_iframe(self.render_html(), 900)


class _Part(NamedTuple):
    """The report of one output."""

    target: str
    title: str
    header: Header
    panels: list[Panel]


def _create_part(source: Outcome | Model) -> _Part:
    if isinstance(source, Model):
        model, panels, header = source, iter_model_panels(source), _create_model_header(source)
    else:
        model, panels = source.model, iter_training_panels(source)
        header = _create_training_header(source)
    architecture = f"{model.config.kind} {'-'.join(map(str, model.config.layer_sizes))}"
    target = model.target or "Model"
    title = f"{target}: {'detector' if model.is_detector else architecture}"
    return _Part(target, title, header, list(panels))


def _join_parts(parts: list[_Part]) -> tuple[str, Header, list[Panel]]:
    header = Header(
        " ".join(f"{part.target}: {part.header.summary}" for part in parts),
        [(f"{p.target}: {m[0]}", m[1], m[2]) for p in parts for m in p.header.metrics],
        [f"{part.target}: {warning}" for part in parts for warning in part.header.warnings],
        [f"{part.target}: {note}" for part in parts for note in part.header.notes],
    )
    panels = [
        replace(panel, name=f"{panel.name}-{number}", title=f"{part.target}: {panel.title}")
        for number, part in enumerate(parts, 1)
        for panel in part.panels
    ]
    return "; ".join(part.title for part in parts), header, panels


def check_report_path(path: Path | str) -> None:
    """Raise InputError if `path` is not writable, or holds a file that is not a report."""
    check_output_path(path, _SIGNATURE, "a report")


def write_report(source: Outcome | Model | Sequence[Outcome], path: Path | str) -> None:
    """Save the report of `source`, a training result or a model, to `path`."""
    Report(source).save(path)


def _create_model_header(model: Model) -> Header:
    extractor = model.feature_extractor
    detail = f"each {extractor.example_noun} of them gives {model.config.inputs:,} features"
    metrics = [("Inputs", f"{len(model.columns):,}", detail * (model.features != model.columns))]
    if not model.is_detector:
        metrics.append(("Weights", f"{len(model.weights):,}", "biases included"))
        if model.threshold is not None and len(model.config.layer_sizes) == 2:
            rule = f"a weighted sum of at least this, without the bias, gives {model.classes[1]}"
            metrics.append(("Threshold", f"{model.threshold:.5g}", rule))
    summary = f"Trained for {format_count(model.epochs, 'epoch')}. Checksum {model.checksum}."
    return Header(summary, metrics)


def _create_training_header(outcome: Outcome) -> Header:
    noun, holdout = f"{outcome.model.feature_extractor.example_noun}s", outcome.holdout
    metrics = [
        _format_score(f"training {noun}", outcome.train_score, outcome.float_train_score),
        ("Cross-check", "✓ bit-exact", "after every epoch"),
    ]
    if outcome.has_holdout:
        test_set = f"held-out {noun}" + " of the same recording" * bool(holdout.single_stretch)
        test_set = f"{noun} seen before" if holdout.seen else test_set
        name, value, detail = _format_score(test_set, outcome.test_score, outcome.float_test_score)
        metrics.insert(0, (name, value, f"{detail}. Tested on {holdout.description}."))
    notes = (holdout.caveat, *outcome.notes) if holdout.caveat else outcome.notes
    return Header(_format_summary(outcome), metrics, outcome.warnings, notes)


def _format_summary(outcome: Outcome) -> str:
    model = outcome.model
    examples = format_count(len(outcome.table.rows), model.feature_extractor.example_noun)
    dataset = f"{examples} of {format_count(len(model.columns), 'input')}"
    if model.is_detector:
        return f"Drawn around {dataset}, and tested on the board {outcome.board}."
    epochs = format_count(len(outcome.history.errors), "epoch")
    return f"The board {outcome.board} learned from {dataset} in {epochs}."


def _format_score(dataset_name: str, score: Score, float_score: Score) -> Metric:
    if score.rmse is not None:
        detail = f"float {float_score.accuracy:.4g}; typical error {score.rmse:.4g}"
        return f"R² on {dataset_name}", f"{score.accuracy:.4g}", detail
    detail = (
        f"float {_format_percent(float_score.accuracy)}; "
        f"the commonest class {_format_percent(score.baseline)}"
    )
    return f"Right on {dataset_name}", _format_percent(score.accuracy), detail


def _format_percent(fraction: float) -> str:
    """Never round up to 100%."""
    return "100%" if fraction == 1 else f"{min(fraction, 0.999):.1%}"
