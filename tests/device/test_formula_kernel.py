"""The formula's kernel gives the sums of long integers, for every scale and type of reading."""

import random
import struct

import pytest

from pinceptron_device.core.formats import COARSE_SHIFT, TERM_LIMIT, WEIGHT_LIMIT
from pinceptron_device.regression.formula import compute_terms, sum_terms
from pinceptron_device.scaling.scale_format import scale_exactly

PROGRAM = """import struct
from array import array
from pinceptron_device import regressor as module
compute_terms, fallbacks, result = module.compute_terms, [], []
module.compute_terms = lambda *arguments: fallbacks.append(1) or compute_terms(*arguments)
for formula, weights, row_format, row in {cases}:
    decode = lambda upper, lower: (upper << 30) + lower
    predict = module.create_formula_predictor(formula, array("i", weights), decode)
    result.append(predict(struct.unpack(row_format, row)))
module.compute_terms = compute_terms
result = result, len(fallbacks)
"""


def generate_column(generator, shift):
    """Return a formula's entry, a reading for it, and the struct format of that reading."""
    sign, gain = generator.choice((-1, 1)), generator.choice((1, 129, 255, 256))
    code = generator.choice("if")
    magnitude = 2 ** generator.uniform(0, 30 if code == "i" else 42)
    if code == "i":
        reading = sign * int(min(magnitude, 2.0 ** (shift + 34)))
    else:
        exponent = generator.choice((0, -70, 70))
        reading, shift = sign * magnitude * 2.0 ** (shift - 8 + exponent), shift + exponent
        [reading] = struct.unpack("f", struct.pack("f", min(max(reading, -3e38), 3e38)))
    logarithm, term = None, reading
    if generator.random() < 0.2:
        logarithm, term = (1, shift + 8, generator.randrange(-99999, 99999)), 0
        shift = generator.randrange(-8, 0)
    coarse = scale_exactly((gain, shift + COARSE_SHIFT, 0), term)
    offset = coarse - sign * int(2 ** generator.uniform(0, 25.5)) << COARSE_SHIFT
    return (logarithm, (gain, shift, offset), -TERM_LIMIT, TERM_LIMIT), reading, code


def generate_cases():
    generator = random.Random(0)
    for shift in range(-34, 36):
        formula, row, codes = zip(*(generate_column(generator, shift) for _ in "ab"), strict=True)
        weights = [generator.randint(-WEIGHT_LIMIT, WEIGHT_LIMIT) for _ in range(3)]
        yield formula, weights, "<" + "".join(codes), row
    for weight in WEIGHT_LIMIT, -WEIGHT_LIMIT:  # the largest sums that the kernel handles
        formula = [(None, (255, -1, 0), -TERM_LIMIT, TERM_LIMIT)] * 32
        yield formula, [weight] * 33, "<32i", [-(2**37 // 510)] * 32


def test_the_kernel_is_exact(connection):
    cases, fallback_count = list(generate_cases()), 0
    for start in range(0, len(cases), 24):
        batch = cases[start : start + 24]
        packed = [(*case[:3], struct.pack(case[2], *case[3])) for case in batch]
        actual, count = connection.repl.run(PROGRAM.format(cases=packed))
        assert actual == [
            sum_terms(formula, weights, compute_terms(formula, row))
            for formula, weights, _, row in batch
        ]
        fallback_count += count
    # The unix port's floats have 64 bits, so they all need long integers.
    assert 0 < fallback_count < len(cases) * (0.9 if connection.identity.arch == "x64" else 0.5)


@pytest.mark.parametrize("readings", ["[None]", "['1']", "[1, 2]", "[1e999]", "[[1]]"])
def test_invalid_readings_raise_value_error(readings, unix_connection):
    program = f"""from pinceptron_device import Adaline
model = Adaline(1, regress=True)
model.fit([[1], [2]], [2, 4], 1)
try:
    result = model.predict({readings})
except ValueError as error:
    result = str(error)
"""
    assert "reading" in unix_connection.repl.run(program)
