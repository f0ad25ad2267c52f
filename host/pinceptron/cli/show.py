"""The `pinceptron show` command."""

from typing import TYPE_CHECKING

from ..formatting import format_count
from . import options
from .terminal import print_json, print_table

if TYPE_CHECKING:
    from ..model import Model
    from ..reference import Floats

_MAX_RELATIONS = 10  # that are listed


def show(
    model: options.Model, report: options.Report = None, as_json: options.Json = False
) -> None:
    """Print a model's weights and thresholds in your own units."""
    from ..model import Model
    from ..pipeline.companion import describe_stored_rows
    from .results import join_output_json

    stored_model = Model.load(model)
    if report:
        from ..report import check_report_path, write_report

        check_report_path(report)
        write_report(stored_model, report)
    if as_json:
        return print_json(join_output_json(list(map(_to_json, stored_model.outputs))))
    first, *others = stored_model.outputs
    _print_model(first, describe_stored_rows(stored_model, model))
    for output in others:
        print()
        _print_model(output, [])


def _print_model(stored_model: Model, messages: list[str]) -> None:
    from .results import format_model_title, print_target

    epoch_summary = (
        ""
        if stored_model.is_detector
        else f", trained for {format_count(stored_model.epochs, 'epoch')}"
    )
    print(f"{format_model_title(stored_model)}{epoch_summary}, checksum {stored_model.checksum}")
    print_target(stored_model.target, stored_model.classes)
    print("\n".join(stored_model.feature_extractor.format_summary()))
    for message in messages:
        print(message)
    _print_novelty_thresholds(stored_model)
    if not stored_model.is_detector:
        _print_weights(stored_model)
        print(f"\nThe answer is {_describe_decision_rule(stored_model)}.")
    if stored_model.calibration:
        _print_calibration(stored_model)


def _print_calibration(model: Model) -> None:
    if model.residual_std is not None:
        print(f"Its typical error on the training examples is {model.residual_std:.3g}.")
    if limits := model.input_limits:
        print("\nThere is no answer outside these limits:")
        rows = [(name, f"{low:.5g}", f"{high:.5g}") for name, (low, high) in limits.items()]
        print_table(("Input", "lowest", "highest"), rows)


def _get_layers_and_input_names(model: Model) -> tuple[list[Floats], tuple[str, ...]]:
    """Return the layers, and the names of the first layer's inputs."""
    if model.switch is None:
        return model.term_layers(), model.terms
    return model.layers(), model.features


def _to_json(model: Model) -> dict[str, object]:
    from ..pipeline.fine_tuning import count_stored_examples
    from .results import model_to_json

    layers, terms = _get_layers_and_input_names(model)
    return model_to_json(model) | {
        "options": model.config.options,
        "epochs": model.epochs,
        "kept_examples": count_stored_examples(model),
        "weights": [layer[:, 1:].tolist() for layer in layers],
        "biases": [layer[:, 0].tolist() for layer in layers],
        "terms": terms,
        "logarithms": model.logarithms,
        "threshold": model.threshold,
        "switch": model.switch,
        "input_limits": model.input_limits,
    }


def _print_novelty_thresholds(model: Model) -> None:
    from ..pipeline.outlying_inputs import describe_relations

    thresholds = model.get_distance_thresholds().items()
    if rows := [(name, f"{distance:.2f}") for name, distance in thresholds if distance is not None]:
        print('\nThe answer is "unknown" beyond this distance from its class, in spreads an input:')
        print_table(("Class", "distance"), rows)
    if relations := describe_relations(model):
        print("It is also when one of these relations is broken:")
        print_table(("Class", "Input", "follows"), relations[:_MAX_RELATIONS])
        if len(relations) > _MAX_RELATIONS:
            print(f"and {len(relations) - _MAX_RELATIONS:,} more.")
    if model.min_confidence:
        print(f"It is also when its probability is below {model.min_confidence:.3g}.")


def _print_weights(model: Model) -> None:
    layers, input_names = _get_layers_and_input_names(model)
    digit_count = 10 if model.is_precise else 5
    for layer_number, layer in enumerate(layers, 1):
        unit_names = tuple(f"h{layer_number}.{unit + 1}" for unit in range(len(layer)))
        if layer_number == len(layers):
            unit_names = model.classes if len(layer) > 1 else ("weight",)
        rows = zip(("(bias)", *input_names), layer.T, strict=True)
        print()
        print_table(
            ("From", *unit_names),
            [(name, *(f"{weight:.{digit_count}g}" for weight in row)) for name, row in rows],
        )
        input_names = unit_names
    if model.switch is None:
        for name, (origin, knee) in model.logarithms.items():
            offset_term = (
                f"{name} {'+' if origin < 0 else '-'} {abs(origin):.7g}" if origin else name
            )
            print(
                f"log({name}) is log2(1 + |{offset_term}| / {knee:.7g}), "
                f"with the sign of {offset_term}."
            )


def _describe_decision_rule(model: Model) -> str:
    classes = model.classes
    if model.switch is not None:
        below, above = classes if model.layers()[0][0, 1] > 0 else classes[::-1]
        return f"{above} above {model.features[0]} = {model.switch:.5g}, and {below} below"
    if model.threshold is not None:
        return (
            f"{classes[1]} when the weighted sum, without the bias, is at least "
            f"{model.threshold:.5g}, and otherwise {classes[0]}"
        )
    return "the class with the largest weighted sum" if classes else "the weighted sum"
