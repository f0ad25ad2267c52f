"""The model file: host and board read and write it, and both reject corrupt files."""

import binascii
import json
import random
import struct

import numpy as np
import pytest
import soundfile

from pinceptron import Model
from pinceptron.errors import InputError, RemoteError
from pinceptron_device.storage.modelfile import VERSION
from support.on_board import CLASS_NAMES, fit_on_host, generate_readings, run_program
from support.paths import STORED_MODELS

# Files as a release stored them. Never regenerate them: a new format gets a new directory.
RELEASED_MODELS = sorted(STORED_MODELS.glob("*/*.model"))
ROWS, TARGETS = generate_readings(12, 3, 3)
LABELS = ['é "quoted"', "b\\n", "__import__('os')"]

# A FAT disk in RAM, which keeps a copy of itself after each block that is written.
FAT_DISK = """import vfs
class Disk:
    def __init__(self, data):
        self.data, self.copies = bytearray(data), []
    def readblocks(self, block, buffer):
        buffer[:] = self.data[block * 512 : block * 512 + len(buffer)]
    def writeblocks(self, block, data):
        self.data[block * 512 : block * 512 + len(data)] = data
        self.copies.append(bytes(self.data))
    def ioctl(self, operation, _):
        return {4: len(self.data) // 512, 5: 512}.get(operation, 0)
disk = Disk(bytes(100 * 512))
vfs.VfsFat.mkfs(disk)
vfs.mount(vfs.VfsFat(disk), '/fat')
"""


def append_checksum(body):
    return body + struct.pack("<I", binascii.crc32(body))


@pytest.fixture(scope="module")
def stored_model():
    model = fit_on_host("mlp", ROWS, TARGETS, 2, classes=LABELS, hidden=2)[0]
    model.features, model.target = ("süd", "b", "c"), "class"
    return model


def test_model_round_trips_through_the_board(connection, stored_model):
    connection.files.write("given.model", stored_model.to_bytes())
    predictions = run_program(
        connection,
        f"model = load('given.model')\nmodel.save('back.model')\n"
        f"result = [model.predict(row) for row in {ROWS}]",
    )
    assert predictions == stored_model.predict(ROWS).tolist()
    reloaded = Model.from_bytes(connection.files.read("back.model"))
    assert (reloaded.features, reloaded.classes, reloaded.epochs) == (
        stored_model.features,
        stored_model.classes,
        2,
    )
    assert (reloaded.checksum, reloaded.scaling.columns) == (
        stored_model.checksum,
        stored_model.scaling.columns,
    )


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("perceptron", {"rate": 0.3, "classes": 3}),
        ("adaline", {"regress": True}),
        ("logistic", {"classes": 3, "class_weights": "balanced", "decay": 0.003}),
    ],
)
def test_training_resumes_on_the_board_after_loading(unix_connection, kind, options):
    weights = run_program(
        unix_connection,
        f"""model = {CLASS_NAMES[kind]}(3, keep_best=False, **{options})
model.fit({ROWS}, {TARGETS}, 1)
model.save('half.model')
model = load('half.model')
model.fit({ROWS}, {TARGETS}, 1)
result = list(model.network.weights)""",
    )
    expected_model = fit_on_host(kind, ROWS, TARGETS, 2, keep_best=False, **options)[0]
    assert weights == expected_model.weights.tolist()


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda data: data[:-9], "cut short or altered"),
        (lambda data: b"", "cut short or altered"),
        (lambda data: data[:50] + b"?" + data[51:], "cut short or altered"),
        (lambda data: b"a,b,label\n1,2,3\n", "not a pinceptron model"),
        (
            lambda data: append_checksum(data[:4] + b"\x09" + data[5:-4]),
            "version 9, .* upgrade pinceptron",
        ),
        (lambda data: append_checksum(data[:-8] + b"\xff\xff\xff\x7f"), "weights are out of range"),
        (
            lambda data: append_checksum(data[:-4].replace(b'"mlp"', b'"svm"')),
            "settings are malformed",
        ),
    ],
)
def test_both_parsers_name_the_cause_of_corruption(
    unix_connection, stored_model, tmp_path, corrupt, cause
):
    (tmp_path / "bad.model").write_bytes(data := corrupt(stored_model.to_bytes()))
    with pytest.raises(InputError, match=rf"bad\.model: .*{cause}"):
        Model.load(tmp_path / "bad.model")
    unix_connection.files.write("bad.model", data)
    with pytest.raises(RemoteError, match=rf"ValueError: .*bad\.model: .*{cause}"):
        run_program(unix_connection, "load('bad.model')")


def iter_mutants(data, count):
    """Yield corrupt files with a valid checksum, so that the corruption reaches the parser."""
    rng = random.Random(0)
    start = data.index(b"SETS") + 8
    end = start + struct.unpack_from("<I", data, start - 4)[0]
    invalid_values = [
        None,
        -1,
        0,
        1,
        2**40,
        1e300,
        0.5,
        "x",
        [],
        [1, 2],
        [[1]],
        {},
        True,
        [4096] * 3,
    ]
    for index in range(count):
        body = bytearray(data[:-4])
        if index % 2:
            settings = json.loads(data[start:end])
            options = ["hidden", "classes", "rate", "regress", "seed", "batch", "class_weights"]
            mapping = rng.choice([settings, settings["options"]])
            mapping[rng.choice([*mapping, *options, "shuffle", "self"])] = rng.choice(
                invalid_values
            )
            text = json.dumps(settings).encode()
            body[start - 4 : end] = struct.pack("<I", len(text)) + text
        else:
            offset = rng.randrange(len(body))
            body[offset : offset + rng.choice([0, 1, 1, 1, 4])] = rng.randbytes(
                rng.choice([0, 1, 1, 4])
            )
        yield append_checksum(bytes(body))


def load_expected(path):
    return json.loads(path.with_name("answers.json").read_bytes())[path.stem]


@pytest.mark.parametrize("path", RELEASED_MODELS, ids=lambda path: path.stem)
def test_mutated_files_crash_neither_parser(unix_connection, path):
    example, loaded_count = load_expected(path)["readings"][0], 0
    for data in iter_mutants(path.read_bytes(), 250):
        try:
            host_prediction = Model.from_bytes(data).predict([example]).tolist()[0]
        except ValueError:
            host_prediction = None
        # A corrupt label may be invalid UTF-8, so the board does the comparison.
        is_equal = unix_connection.repl.run(
            f"""import io
from pinceptron_device.loader import read_model
try:
    actual, expected = read_model(io.BytesIO(data)).predict({example}), {host_prediction!r}
    is_float = isinstance(actual, float) and isinstance(expected, float)
    result = abs(actual - expected) <= 1e-6 * abs(expected) if is_float else actual == expected
except ValueError:
    pass""",
            data,
        )
        assert is_equal is not False or host_prediction is None
        loaded_count += bool(is_equal)
    assert 10 < loaded_count < 200


def test_save_on_fat_survives_power_loss_at_every_block(unix_connection):
    loaded_weights = run_program(
        unix_connection,
        f"""{FAT_DISK}Perceptron(300, weights=[1] * 301).save('/fat/m')
disk.copies = []
Perceptron(300, weights=[2] * 301).save('/fat/m')
vfs.umount('/fat')
result = []
for copy in disk.copies:
    vfs.mount(vfs.VfsFat(Disk(copy)), '/fat')
    try:
        result.append(list(set(load('/fat/m').weights())))
    finally:
        vfs.umount('/fat')""",
    )
    assert len(loaded_weights) > 5 and loaded_weights == sorted(loaded_weights)
    assert {tuple(weights) for weights in loaded_weights} == {(1,), (2,)}


def test_full_disk_preserves_the_old_model(unix_connection):
    message, weights, names = run_program(
        unix_connection,
        f"""{FAT_DISK}import os
Perceptron(1, weights=[1, 1]).save('/fat/m')
with open('/fat/filler', 'wb') as filler:
    filler.write(bytes((os.statvfs('/fat')[3] - 2) * os.statvfs('/fat')[0]))
try:
    Perceptron(4000).save('/fat/m')
except OSError as error:
    result = str(error), load('/fat/m').weights(), sorted(os.listdir('/fat'))
vfs.umount('/fat')""",
    )
    assert "disk full" in message
    assert (weights, names) == ([1, 1], ["filler", "m"])


@pytest.mark.parametrize(
    "path", RELEASED_MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_released_files_give_the_same_predictions(unix_connection, path):
    expected = load_expected(path)
    model = Model.load(path)
    assert model.predict(expected["readings"]).tolist() == pytest.approx(expected["answers"])
    assert Model.from_bytes(model.to_bytes()).sections == model.sections
    unix_connection.files.write("kept.model", path.read_bytes())
    program = f"result = list(map(load('kept.model').predict, {expected['readings']}))"
    assert run_program(unix_connection, program) == pytest.approx(expected["answers"])


def test_released_audio_model_recognizes_the_same_word(unix_connection):
    directory = STORED_MODELS / "2/sound"
    clip = np.pad(soundfile.read(directory / "off.wav", dtype="int16")[0], 3000)
    assert Model.load(directory / "words.model").predict([clip]).tolist() == ["off"]
    unix_connection.files.write("kept.model", (directory / "words.model").read_bytes())
    program = f"""from array import array
model, clip = load('kept.model'), array('h', {clip.tolist()})
hops = (clip[start : start + 128] for start in range(0, len(clip) - 128, 128))
result = [model.decide() for hop in hops if model.add(hop)]"""
    assert run_program(unix_connection, program) == ["off"]


def test_every_earlier_format_version_has_a_released_file():
    assert {int(path.parent.name) for path in RELEASED_MODELS} == set(range(1, VERSION))
