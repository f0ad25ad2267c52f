"""Learning and predicting on the emulated Pico, compared with CMSIS and emlearn."""

from collections.abc import Iterator

from pinceptron.boards.connection import Connection

from ..context import BenchmarkContext, time_statement_us
from ..measurement import Measurement
from ..peers import Peers

_ROW_COUNT = 32  # in one call, as the peers were timed
_CYCLES_PER_US = 125

PRELUDE = """from array import array
from pinceptron_device import Adaline, Logistic, MLP, Perceptron
@micropython.viper
def make_readings(count: int):
    values = array('H', bytes(2 * count))
    pointer = ptr16(values)
    for index in range(count):
        pointer[index] = index * 7919 % 65521
    return values
"""
# The difference between two fits leaves out the scaling of the rows, which is done once.
_FIT_PROGRAM = """import gc, time
rows, targets, result = {rows}, {targets}, []
for epochs in (1, 1, 1 + {further}):
    model = {build}, ranges=(0, 65535))
    gc.collect()
    start_us = time.ticks_us()
    errors = model.fit(rows, targets, epochs)
    result.append(time.ticks_diff(time.ticks_us(), start_us))
    assert len(errors) == epochs
result.append(sum(errors[1:]))
del rows, model"""
_HEAP_PROGRAM = """import gc
def run_benchmarks():
    gc.collect()
    before = gc.mem_alloc()
    from pinceptron_device import Perceptron
    model = Perceptron({inputs}, rate=0.1)
    gc.collect()
    return gc.mem_alloc() - before
result = run_benchmarks()"""
_ROW_FORMATS = {
    "a flat array": "rows",
    "tuples of integers": "[tuple(rows[at:at + {0}]) for at in range(0, len(rows), {0})]",
    "tuples of floats": "[tuple(map(float, rows[at:at + {0}])) for at in range(0, len(rows), {0})]",
}
_SCALING_PROGRAM = """import gc, time
from pinceptron_device.fit import prepare_fit
rows = make_readings({count} * {inputs})
rows, targets = {form}, [0, 1] * ({count} // 2)
for _ in range(2):
    model = Adaline({inputs})
    gc.collect()
    start_us = time.ticks_us()
    prepare_fit(model, rows, targets, 1)
    result = time.ticks_diff(time.ticks_us(), start_us)
del rows, model"""
_READING_FORMATS = {
    "an integer array": "row[:]",
    "a list": "list(row)",
    "floats": "tuple(map(float, row))",
    "an array of floats": "array('f', list(row))",
}
_COLD_START_PROGRAM = """import gc, time
def cold_start(readings):
    gc.collect()
    before, start_us = gc.mem_alloc(), time.ticks_us()
    from pinceptron_device import load
    model = load('m')
    model.predict(readings)
    elapsed_us = time.ticks_diff(time.ticks_us(), start_us)
    gc.collect()
    return elapsed_us, gc.mem_alloc() - before
result = cold_start((1, 2, 3, 4, 5, 6, 7, 8))"""


def run_benchmarks(context: BenchmarkContext) -> Iterator[Measurement]:
    with context.connect_pico() as pico:
        for input_count in (2, 64):
            pico.repl.soft_reset()
            heap = pico.repl.run(_HEAP_PROGRAM.format(inputs=input_count)) / 1024
            yield Measurement(f"heap, importing and building Perceptron({input_count})", heap, "KB")
        peers = Peers(pico, context.peer_directory)
        for measurements in (
            _measure_epochs(pico, peers),
            _measure_first_fits(pico, peers),
            _measure_scaling(pico),
            measure_calls(pico, peers),
            _measure_other_learners(pico),
            _measure_cold_start(pico),
        ):
            pico.repl.soft_reset()  # earlier programs' objects would fragment the heap
            pico.repl.run(PRELUDE)
            yield from measurements
    with context.connect_pico(thumb=False) as pico:
        pico.repl.run(PRELUDE)
        for input_count in 8, 64, 256:
            time_us = measure_further_epoch(pico, f"Adaline({input_count}", input_count)
            yield peers.compare_time(
                f"fit, Adaline({input_count}), no assembler", time_us, "step", input_count
            )
        yield _measure_mlp(pico, ", no assembler")
        yield from _measure_first_fits(pico, peers, ", no assembler")
        yield from measure_calls(pico, peers, ", no assembler")


def measure_further_epoch(
    connection: Connection, build: str, input_count: int, class_count: int = 2
) -> float:
    """Return the microseconds a sample of the model that `build`, an unclosed call, creates."""
    rows, targets = (
        f"make_readings({_ROW_COUNT * input_count})",
        [i * i // 3 % class_count for i in range(_ROW_COUNT)],
    )
    # Enough epochs to outweigh the two fits' different allocations.
    # A perceptron with several classes would stop early.
    extra_epochs = 5 if build.startswith("Perceptron") else 3000 // (input_count + 12)
    source = _FIT_PROGRAM.format(rows=rows, targets=targets, build=build, further=extra_epochs)
    _, short_fit_us, long_fit_us, _ = connection.repl.run(source)
    return float(long_fit_us - short_fit_us) / extra_epochs / _ROW_COUNT


def _measure_epochs(pico: Connection, peers: Peers) -> Iterator[Measurement]:
    for input_count in 2, 8, 13, 64, 100, 256:
        time_us = measure_further_epoch(pico, f"Adaline({input_count}", input_count)
        yield peers.compare_time(f"fit, Adaline({input_count})", time_us, "lms", input_count)
    for input_count in (8, 64):
        # One row with alternating labels, in order, so that every sample causes an update.
        source = _FIT_PROGRAM.format(
            rows=f"array('H', list(make_readings({input_count})) * {_ROW_COUNT})",
            targets=[0, 1] * (_ROW_COUNT // 2),
            build=f"Perceptron({input_count}, shuffle=False",
            further=40,
        )
        _, short_fit_us, long_fit_us, update_count = pico.repl.run(source)
        task = f"fit, Perceptron({input_count}), every sample an update"
        yield peers.compare_time(
            task, (long_fit_us - short_fit_us) / update_count, "step", input_count
        )


def _measure_first_fits(pico: Connection, peers: Peers, suffix: str = "") -> Iterator[Measurement]:
    flat = "rows, targets = make_readings({1} * {0}), [0, 1] * ({1} // 2)\n"
    as_lists = "rows = [list(rows[at:at + {0}]) for at in range(0, len(rows), {0})]"
    total_us = time_statement_us(
        pico, flat.format(64, 256), "Adaline(64).fit(rows, targets, 20)", 1
    )
    task = f"build Adaline(64) and fit 256 raw rows for 20 epochs{suffix}, a sample"
    yield peers.compare_time(task, total_us / 256 / 20, "lms", 64)
    yield Measurement(f"the same{suffix}, in all", total_us / 1000, "ms")
    for row_count, input_count in (100, 8), (32, 4):
        fit = f"Adaline({input_count}).fit(rows, targets, 20)"
        total_us = time_statement_us(pico, flat.format(input_count, row_count), fit, 1)
        yield Measurement(f"the same{suffix}, {row_count} x {input_count}", total_us / 1000, "ms")
    for input_count in (8, 64):
        for name, rows in {
            "a flat array": flat.format(input_count, _ROW_COUNT),
            "lists": (flat + as_lists).format(input_count, _ROW_COUNT),
        }.items():
            fit = f"Adaline({input_count}).fit(rows, targets, 1)"
            task = (
                f"fit, Adaline({input_count}), building, scaling and one epoch{suffix}, from {name}"
            )
            yield Measurement(task, time_statement_us(pico, rows, fit, calls=1) / _ROW_COUNT, "us")


def _measure_scaling(pico: Connection) -> Iterator[Measurement]:
    """Measure scale fitting and scaling, as the marginal time of a value and of a column."""

    def measure_us(input_count: int, row_count: int, form: str) -> float:
        source = _SCALING_PROGRAM.format(
            inputs=input_count, count=row_count, form=_ROW_FORMATS[form].format(input_count)
        )
        pico.repl.soft_reset()  # earlier rows' floats would fragment the heap
        return float(pico.repl.run(PRELUDE + source))

    for form in _ROW_FORMATS:
        for input_count in (8, 64):
            extra_us = measure_us(input_count, 64, form) - measure_us(input_count, 32, form)
            yield Measurement(
                f"scaling {form}, {input_count} inputs, a value", extra_us / 32 / input_count, "us"
            )
    small_table_us, large_table_us = (
        measure_us(64, row_count, "a flat array") - measure_us(8, row_count, "a flat array")
        for row_count in (32, 64)
    )
    yield Measurement("scaling, a column", (2 * small_table_us - large_table_us) / 56, "us")


def measure_calls(connection: Connection, peers: Peers, suffix: str = "") -> Iterator[Measurement]:
    """Time `learn` and `predict` for each type of readings. `suffix` extends the tasks' names."""
    for input_count in (8, 64):
        model = f"model = Adaline({input_count}, ranges=(0, 65535))\n"
        model += f"row = make_readings({input_count})\n"
        for name, form in _READING_FORMATS.items():
            prelude = f"{model}row, other = {form}, {form}"
            statement = "model.learn(row, 1); model.learn(other, 0)"
            time_us = time_statement_us(connection, prelude, statement, 2) / 2
            yield peers.compare_time(
                f"learn, {input_count} inputs{suffix}, {name}", time_us, "one", input_count
            )
            time_us = (
                time_statement_us(connection, prelude, "model.predict(row); model.predict(other)")
                / 2
            )
            task = f"predict, {input_count} inputs{suffix}, {name}"
            yield peers.compare_time(task, time_us, "predict", input_count)
            if name == "an array of floats":
                yield peers.compare_time(f"{task}, with scaling", time_us, "scaled", input_count)


def _measure_cold_start(pico: Connection) -> Iterator[Measurement]:
    """Measure a cold start. A soft reset leaves the same state as deep sleep."""
    for build in ("Perceptron(8)", "Logistic(8, classes=3)", "MLP(8, classes=3)"):
        pico.repl.run(f"{PRELUDE}m = {build}\nm.fit(make_readings(96), [0, 1] * 6, 1)\nm.save('m')")
        pico.repl.soft_reset()
        elapsed_us, heap = pico.repl.run(_COLD_START_PROGRAM)
        yield Measurement(f"import, load and one predict, {build}", elapsed_us / 1000, "ms")
        yield Measurement(f"import, load and one predict, {build}: heap", heap / 1024, "KB")


def _measure_other_learners(pico: Connection) -> Iterator[Measurement]:
    yield _measure_mlp(pico, "")
    for build, input_count, class_count in (
        ("Logistic(8", 8, 2),
        ("Logistic(21, classes=5", 21, 5),
        ("Perceptron(21, classes=5", 21, 5),
        ("Adaline(8, batch=True", 8, 2),
        ("MLP(5, classes=3, hidden=7", 5, 3),
    ):
        yield Measurement(
            f"fit, {build})", measure_further_epoch(pico, build, input_count, class_count), "us"
        )


def _measure_mlp(pico: Connection, suffix: str) -> Measurement:
    cycles = measure_further_epoch(pico, "MLP(64, classes=10", 64, 10) * _CYCLES_PER_US
    return Measurement(f"fit, MLP 64-16-10{suffix}", cycles / (65 * 16 + 17 * 10), "cycles/weight")
