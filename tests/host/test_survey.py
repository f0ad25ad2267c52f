"""`pinceptron boards`."""

import json
import shutil
import time

import pytest

from pinceptron import Model
from pinceptron.boards import SIMULATED_BOARD_NAMES, repl
from pinceptron.boards.serial_port import SerialBoard
from support.unsaved_examples import start_program_with_unsaved_examples
from support.usb_host import SilentDevice, usb_host_fixture  # noqa: F401

COUNT_STARTS = """
import time
with open("starts", "a") as log:
    log.write("x")
while True:
    time.sleep(0.01)
"""
DEFER_CTRL_C = """
import time
print("started")
deadline = None
while deadline is None or time.ticks_ms() < deadline:
    try:
        time.sleep_ms(500)
    except KeyboardInterrupt:
        deadline = deadline or time.ticks_ms() + 4000
"""


def list_boards(usb_host):
    return {
        board_info["name"]: board_info
        for board_info in json.loads(usb_host.run("boards", "--json").out)["boards"]
    }


def test_only_simulated_boards_are_listed_when_none_is_attached(usb_host):
    assert list(list_boards(usb_host)) == list(SIMULATED_BOARD_NAMES)
    assert "No board is attached" in usb_host.run("boards").out


def test_a_pico_reports_its_machine_and_package(usb_host, pico):
    port = usb_host.plug(pico).port
    board_info = list_boards(usb_host)[port]
    assert board_info["description"] == "Raspberry Pi Pico with RP2040"
    assert (board_info["arch"], board_info["package"], board_info["problem"]) == (
        "armv6m",
        "current",
        None,
    )


def test_a_stale_or_absent_package_is_reported_and_not_installed(usb_host, unix_board):
    port, package = usb_host.plug(unix_board).port, unix_board.storage / "lib/pinceptron_device"
    (package / "installed").write_text("older")
    assert list_boards(usb_host)[port]["package"] == "stale"
    shutil.rmtree(package)
    assert "No device package yet" in usb_host.run("boards").out
    assert not package.exists()


def test_the_program_is_restarted(usb_host, unix_board):
    log_path = unix_board.storage / "starts"

    def wait_for_starts(start_count):
        deadline = time.monotonic() + 60
        while not (log_path.exists() and log_path.read_text() == "x" * start_count):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    (unix_board.storage / "main.py").write_text(COUNT_STARTS)
    unix_board.power_cycle()
    assert wait_for_starts(1)
    port = usb_host.plug(unix_board).port
    assert list_boards(usb_host)[port]["package"] == "current"
    assert wait_for_starts(2)


def test_a_program_that_defers_ctrl_c_is_waited_for(usb_host, unix_board):
    (unix_board.storage / "main.py").write_text(DEFER_CTRL_C)
    unix_board.power_cycle()
    assert b"started" in unix_board.read(60)
    port = usb_host.plug(unix_board).port
    assert list_boards(usb_host)[port]["package"] == "current"


@pytest.mark.parametrize(("options", "status"), [((), 0), (("--pins",), 1)])
def test_unsaved_examples_are_backed_up(
    usb_host, unix_board, tmp_path, monkeypatch, options, status
):
    monkeypatch.setenv("PINCEPTRON_CACHE", str(tmp_path / "cache"))
    expected = start_program_with_unsaved_examples(unix_board)
    usb_host.plug(unix_board)
    output, path = (
        usb_host.run("boards", *options, status=status),
        tmp_path / "cache/unsaved/examples.model",
    )
    assert str(path) in output.out + output.err
    assert Model.load(path).checksum == expected.checksum


def test_each_problem_names_its_remedy(usb_host, monkeypatch):
    monkeypatch.setattr(repl, "INTERRUPT_TIMEOUT_S", 0.2)
    modem, blank, busy = (
        usb_host.plug(SilentDevice(), vid=0x1199),
        usb_host.plug(SilentDevice()),
        usb_host.plug(SilentDevice()),
    )
    drive, disk = usb_host.mount_drive(), usb_host.directory / "by-label/RP2350"
    disk.mkdir(parents=True)
    with SerialBoard(busy.port):
        problems = {
            name: board_info["problem"] for name, board_info in list_boards(usb_host).items()
        }
    assert "left alone" in problems[modem.port]
    assert "does not answer" in problems[blank.port]
    assert "Close Thonny" in problems[busy.port]
    assert "flash --firmware" in problems[str(drive)]
    assert "udisksctl mount" in problems[str(disk)]
    assert not modem.host_bytes + busy.host_bytes


def test_firmware_too_old_for_the_loader_is_reported(usb_host, unix_board):
    # As in the Pico's first release, there is no crc32.
    (unix_board.storage / "lib/binascii.py").write_text("from ubinascii import a2b_base64")
    port = usb_host.plug(unix_board).port
    assert "too old" in list_boards(usb_host)[port]["problem"]
    assert "too old" in usb_host.run("flash", status=1).err
