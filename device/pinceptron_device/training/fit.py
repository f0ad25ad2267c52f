"""`fit` on the board: validate and scale the rows once, then run a schedule over them."""

from _thread import get_ident

from uctypes import addressof

from ..core.formats import LIMITER
from ..core.memory_map import ScalerLayout
from ..core.protocols import Integers, Model, Pipeline, Readings, Rows, Steps, Targets
from ..core.viper import Any, address_of, micropython, ptr16, ptr32
from ..network.layers import allocate_zeros
from ..scaling.scaler_kernels import scale_readings
from .epochs import EpochRunner, History
from .presets import set_scaling
from .record_buffer import RecordBuffer
from .schedule import Schedule, balance_class_weights


def fit(
    model: Pipeline, rows: "Rows | Readings", targets: "Targets | None", epochs: "int | None"
) -> "list[int]":
    """Train all stages of `model` on `rows` and `targets`, and return each epoch's errors.

    Only a one-class detector may have no `targets`. With `epochs` of None, it stops by itself.
    """
    if targets is None:
        if not (model.novelty_detector and model.config.is_one_class):
            raise ValueError("give a target for each example")
        targets = [model.config.labels[0]] * len(rows)
    for _ in model.iter_fit_steps(rows, targets, epochs, None):
        pass
    history = model.base_model.history
    if rate := history.schedule.suggest_rate(history.compute_loss(len(history.errors) - 1)):
        raise ValueError("learning diverged: start again with rate=%g" % rate)
    return history.errors


def iter_fit_steps(
    model: Model,
    rows: "Rows | Readings",
    targets: Targets,
    epochs: "int | None",
    order: "Integers | None",
) -> Steps:
    """Train `model`'s network as `prepare_fit` describes. With an `order`, yield in each epoch."""
    lock, acquire, release = model.call_state[-3:]
    if not acquire(lock, False):
        raise RuntimeError("the model is in use by a timer or another thread")
    config = model.config
    scaler = model.scaler
    previous = model.target_scaler, model.is_scaled, config.mean_squared_norm
    try:
        try:
            schedule, runner = prepare_fit(model, rows, targets, epochs, order)
        except BaseException:
            model.target_scaler, model.is_scaled, config.mean_squared_norm = previous
            model.set_scaler(scaler)
            raise
        thread_id = get_ident()
        model.is_fit_thread = lambda: get_ident() == thread_id
        yield from schedule.iter_steps(runner, bool(order))
        model.history = History(runner, schedule)
        if model.regressor:
            from ..regression.calibrate import calibrate

            calibrate(model, runner.buffer, rows, targets, epochs)
    finally:
        try:
            model.network.commit_weights()  # Ctrl-C may have interrupted a batch
        finally:
            model.is_fit_thread = None
            release(lock)


def prepare_fit(
    model: Model,
    rows: "Rows | Readings",
    targets: Targets,
    epochs: "int | None",
    order: "Integers | None" = None,
) -> "tuple[Schedule, EpochRunner]":
    """Validate and scale `rows`, nested or flat, and fit `model`'s scaling if it has none.

    `order` lists the indices of an epoch's rows, where some are repeated (default: each once).
    Indices beyond `targets` are those of the model's `replay_records`.
    """
    config, inputs = model.config, model.config.inputs
    width = _check_rows(rows, len(targets), inputs)
    order = order or range(len(targets))
    schedule_type = Schedule
    if epochs is None or config.output == LIMITER:
        from .early_stopping import EarlyStoppingSchedule as schedule_type
    schedule = schedule_type(config, len(order), epochs, model.epochs > 0)
    buffer = RecordBuffer(model.network, len(order))
    codes = config.labels and {target: model.encode_target(target) for target in set(targets)}
    if not model.is_scaled:
        _fit_scaling(model, rows, width, targets)

    table, counts = model.scaler.table, allocate_zeros("i", len(config.labels))
    held_out = schedule.select_validation_rows(targets) + [-1]
    try:
        table[ScalerLayout.LENGTH] = len(rows) if width else inputs
        _fill_records(model, buffer.records, rows, width, targets, order, held_out, codes, counts)
    finally:
        table[ScalerLayout.LENGTH] = inputs
        table[ScalerLayout.SOURCE_INDEX] = table[ScalerLayout.OUTPUT_INDEX] = 0
    if config.is_balanced:
        balance_class_weights(config, list(counts))
    config.choose_rate(len(order))
    model.network.apply_config(config)
    return schedule, EpochRunner(model, buffer, schedule)


def _check_rows(rows: Any, row_count: int, inputs: int) -> int:
    """Raise ValueError unless `rows` has this shape. Return `inputs` if it is flat, and else 0."""
    width = inputs if len(rows) and isinstance(rows[0], (int, float)) else 0
    if not row_count or len(rows) != row_count * (width or 1):
        raise ValueError(
            "expected one row of %d readings for each of %d targets" % (inputs, row_count)
        )
    if not width and set(map(len, rows)) != {inputs}:
        index = [len(row) == inputs for row in rows].index(False)
        raise ValueError("row %d does not have %d readings" % (index, inputs))
    return width


def _fit_scaling(model: Model, rows: "Rows | Readings", width: int, targets: Targets):
    from ..scaling.column_reader import ColumnReader
    from ..scaling.scale_fitting import iter_scale_fit_steps, run_to_completion

    try:
        steps = iter_scale_fit_steps(model.config, ColumnReader(rows, width), targets)
        packed = run_to_completion(steps)
    except (TypeError, OverflowError, ValueError):
        raise ValueError("a reading is not a finite number") from None
    set_scaling(model, packed)


@micropython.viper
def _fill_records(model, records, rows, width: int, targets, order, held_out, codes, counts: ptr32):
    """Write each row's inputs and target to `records`, and count each class's rows in `counts`.

    Those at the positions `held_out` of `order` go last. That list ends with -1.
    """
    scale, table, output = scale_readings, addressof(model.scaler.table), addressof(records)
    state, values, inputs = ptr32(table), ptr16(records), int(model.config.inputs)
    training_count = int(len(order)) + 1 - int(len(held_out))
    next_held_out, is_classifier, row_count = int(held_out[0]), bool(codes), int(len(targets))
    position = held_out_count = 0
    for index in order:
        start = position - held_out_count
        if position == next_held_out:
            start = training_count + held_out_count
            held_out_count += 1
            next_held_out = int(held_out[held_out_count])
        position += 1
        start *= inputs + 1
        if int(index) >= row_count:  # a replay record, which is already scaled
            replayed = ptr16(model.replay_records)
            for offset in range(inputs + 1):
                value = replayed[(int(index) - row_count) * (inputs + 1) + offset]
                values[start + offset] = value
        else:
            state[ScalerLayout.OUTPUT_INDEX] = start
            state[ScalerLayout.SOURCE_INDEX] = int(index) * width
            row = rows if width else rows[index]
            if not scale(table, row, address_of(row), output):
                model.scaler.scale_fallback(row, records)
            target = targets[index]
            value = int(codes[target] if is_classifier else model.encode_target(target))
            values[start + inputs] = value
        if is_classifier:
            counts[values[start + inputs]] += 1
