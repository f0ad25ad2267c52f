"""An exported audio model segments and classifies sound as the host does, in every back end."""

import runpy
import shutil
import subprocess

import numpy as np
import pytest

from pinceptron import read_table, train
from pinceptron.export import export
from pinceptron.unknown import Caution
from pinceptron_device.core.formats import HOP
from support.export_ram import check_header_ram, check_module_ram
from support.synthetic_audio import (
    mix_with_background,
    save_wav,
    save_words,
    synthesize_continuous,
    synthesize_word,
    to_pcm16,
)

C_MAIN = """#include <stdio.h>
#include "ear.h"
int main(void) {
    int16_t hop[ear_HOP];
    while (fread(hop, sizeof hop, 1, stdin)) if (ear_add(hop)) puts(ear_labels[ear_decide()]);
    return 0;
}"""


@pytest.fixture(scope="module", params=["short", "steady"])
def case(request, unix_connection, tmp_path_factory):
    """A model, a stream of complete hops, and the labels of its sounds."""
    directory, random = tmp_path_factory.mktemp("sounds"), np.random.default_rng(3)
    if request.param == "short":
        save_words(directory)
        (directory / "dim").rename(directory / "unknown")
        words = [synthesize_word(name, random) for name in ("off", "dim")]
        stream = mix_with_background(words, random, pause_s=0.3)
        expected, options = ["off", "unknown"], {"unknown": Caution(tolerance=3)}
    else:
        for name in ("tap", "fan"):
            save_wav(directory / f"{name}.wav", synthesize_continuous(name, random, 3))
        stream, expected = synthesize_continuous("tap", random, 1), ["tap"]
        options = {}
    model = train(read_table(directory), unix_connection, holdout=0, **options).model
    return model, to_pcm16(stream[: len(stream) // HOP * HOP]), expected


@pytest.mark.parametrize("suffix", [".mpy", ".py"])
def test_the_viper_module_passes_its_cross_check(case, unix_connection, tmp_path, suffix):
    assert export(case[0], tmp_path / f"ear{suffix}", board=unix_connection).checked_row_count


def test_the_plain_module_classifies_a_stream(case, tmp_path):
    model, stream, expected = case
    module = runpy.run_path(str(export(model, tmp_path / "ear.py", arch="any").path))
    hops = stream.reshape(-1, HOP).tolist()
    assert [module["decide"]() for hop in hops if module["add"](hop)] == expected


def test_the_reported_ram_is_what_the_compilers_allocate(case, tmp_path):
    check_header_ram(case[0], tmp_path, "frozen_add(input) + frozen_decide() + frozen_confidence()")


@pytest.mark.parametrize(("file_name", "arch"), [("frozen.mpy", "armv6m"), ("frozen.py", "any")])
def test_a_module_runs_in_the_reported_ram(case, pico, tmp_path, file_name, arch):
    call = "frozen.add(array('h', bytes(2 * frozen.HOP))); frozen.decide()"
    check_module_ram(case[0], pico, tmp_path / file_name, arch, call)


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_the_header_classifies_a_stream(case, tmp_path):
    model, stream, expected = case
    export(model, tmp_path / "ear.h")
    (tmp_path / "main.c").write_text(C_MAIN)
    flags = "-std=c99 -Wall -Wextra -Werror -fsanitize=undefined -fno-sanitize-recover=all"
    subprocess.run(["cc", *flags.split(), "main.c"], cwd=tmp_path, check=True)
    stdout = subprocess.check_output([tmp_path / "a.out"], input=stream.tobytes())
    assert stdout.decode().split() == expected
