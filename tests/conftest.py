"""Boards for the tests. Each test gets a fresh one that already holds the device package."""

import os
import shutil
import signal

os.environ["OMP_NUM_THREADS"] = "1"  # before NumPy loads: each core already has a worker

import pytest
from hypothesis import HealthCheck, settings

from pinceptron.boards.connection import Connection
from pinceptron.boards.esp32.board import EmulatedESP32
from pinceptron.boards.esp32.chips import EMULATED_CHIPS
from pinceptron.boards.pico.board import EmulatedPico, get_firmware_path
from pinceptron.boards.unix import board as unix
from pinceptron.cache import get_cache_directory
from pinceptron.testing.esp32 import require_emulator
from support.command_line import run_in_process, run_in_subprocess
from support.stepped_board import SteppedBoard

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell starts background jobs with SIGINT ignored, and child processes would inherit that, so
# tests could not interrupt them. A handler that does nothing is not inherited.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, lambda *_: None)


@pytest.fixture(scope="session")
def unix_storage(tmp_path_factory):
    if not unix.is_available():
        pytest.skip("the unix port has no viper on this machine")
    storage = tmp_path_factory.mktemp("installed")
    Connection(unix.UnixBoard(storage)).close()
    return storage


@pytest.fixture(scope="session")
def pico_storage(tmp_path_factory):
    if not get_firmware_path().is_file():
        pytest.skip(f"no Pico firmware at {get_firmware_path()}; see docs/testing.md")
    storage = tmp_path_factory.mktemp("pico")
    Connection(EmulatedPico(storage)).close()
    return storage


@pytest.fixture(scope="session")
def pico_flash(pico_storage):
    return EmulatedPico(pico_storage).flash


@pytest.fixture
def unix_board(unix_storage, tmp_path):
    with unix.UnixBoard(shutil.copytree(unix_storage, tmp_path / "unix-board")) as board:
        yield board


@pytest.fixture(scope="session")
def pinceptron_unix_files(unix_storage):
    return unix_storage


@pytest.fixture(scope="session")
def pinceptron_pico_flash(pico_flash):
    return pico_flash


@pytest.fixture
def stepped_unix(monkeypatch):
    """Makes the unix boards of `unix_board` and `cli` run main.py on simulated time."""
    monkeypatch.setattr(unix, "UnixBoard", SteppedBoard)


@pytest.fixture
def board(stepped_unix, board):
    """The plugin's bench, on simulated time."""
    return board


@pytest.fixture
def pico(pico_flash):
    with EmulatedPico(flash=pico_flash) as board:
        yield board


@pytest.fixture
def esp32(request, pinceptron_esp32_flash):
    """The emulated classic ESP32. Parametrize it indirectly with a board's name for another."""
    name = getattr(request, "param", "esp32-emulator")
    with EmulatedESP32(name, flash=pinceptron_esp32_flash(name)) as board:
        yield board


@pytest.fixture
def emulated_board(request, arch):
    """A running board with the instruction set `arch`, which the test provides."""
    if name := {"xtensawin": "esp32-emulator", "rv32imc": "esp32c3-emulator"}.get(arch):
        require_emulator(name)
        with EmulatedESP32(name) as board:
            yield board
    else:
        yield request.getfixturevalue("pico")


@pytest.fixture(params=["unix_board", "pico"])
def each_board(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def cli(request, tmp_path, monkeypatch):
    """Runs the command line in `tmp_path`, with simulated boards that belong to this test."""
    cache = tmp_path / "cache"
    (cache / "boards").mkdir(parents=True)
    user_cache, firmware = get_cache_directory(), get_firmware_path()
    storage_fixtures = {"unix": "unix_storage", "pico-emulator": "pico_storage"}

    def run_command(*arguments, status=0, new_process=False):
        arguments = [str(argument) for argument in arguments]
        for board in storage_fixtures.keys() & {"unix" if a == "demo" else a for a in arguments}:
            if not (cache / "boards" / board).exists():
                shutil.copytree(
                    request.getfixturevalue(storage_fixtures[board]), cache / "boards" / board
                )
        with monkeypatch.context() as patch:
            for board in EMULATED_CHIPS.keys() & arguments:
                require_emulator(board)
                for image in (EMULATED_CHIPS[board].firmware, EMULATED_CHIPS[board].rom):
                    patch.setenv(image.environment_variable, str(image.get_path()))
            patch.setenv("PINCEPTRON_CACHE", str(cache))
            patch.setenv("PINCEPTRON_PICO_FIRMWARE", str(firmware))
            patch.setenv("PATH", str(user_cache / "micropython/bin"), prepend=":")
            patch.chdir(tmp_path)
            process = (run_in_subprocess if new_process else run_in_process)(arguments)
        assert "Traceback" not in process.stderr, process.stderr
        assert process.returncode == status, process.stdout + process.stderr
        return process

    return run_command


@pytest.fixture(scope="module")
def unix_connection(unix_storage, tmp_path_factory):
    """Shared by a module's tests, which must leave no state on the board."""
    storage = shutil.copytree(unix_storage, tmp_path_factory.mktemp("shared") / "board")
    with Connection(SteppedBoard(storage)) as connection:
        yield connection


@pytest.fixture(scope="module")
def pico_connection(pico_flash):
    with Connection(EmulatedPico(flash=pico_flash)) as connection:
        yield connection


@pytest.fixture(params=["unix_connection", "pico_connection"], ids=["unix", "pico"])
def connection(request):
    return request.getfixturevalue(request.param)
