"""`pinceptron flash`. The unix port simulates the board, and a directory its boot drive."""

import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from pinceptron import Model
from pinceptron.boards import install, repl
from pinceptron.boards.filesystem import RemoteFilesystem
from pinceptron.errors import BoardError
from pinceptron.firmware import drives, flashing
from support.bootloaders import (
    USER_FILES,
    erase_files,
    populated_board_fixture,  # noqa: F401
    read_backup,
    read_user_files,
    simulate_boot_rom,
)
from support.unsaved_examples import start_program_with_unsaved_examples
from support.usb_host import RP2350_ARM, SilentDevice, build_esp_image, build_uf2, usb_host_fixture  # noqa: F401


def override_identity(monkeypatch, **fields):
    """Replace `fields` in every board's Identity."""
    identity_class = install.Identity
    monkeypatch.setattr(
        install, "Identity", lambda *values: replace(identity_class(*values), **fields)
    )


def test_only_corrupt_files_are_copied_again(cli, tmp_path):
    assert json.loads(cli("flash", "--board", "unix", "--json").stdout)["copied"] == []
    module = tmp_path / "cache/boards/unix/lib/pinceptron_device/loader.mpy"
    module.write_bytes(module.read_bytes()[:-1])
    output = cli("flash", "--board", "unix").stdout
    assert "Copied loader.mpy" in output
    assert ", x64, " in output


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [({"firmware": (1, 22, 2)}, "1.22.2 is too old"), ({"mpy": 6}, "has no viper")],
)
def test_incompatible_firmware_is_reported_with_a_remedy(
    usb_host, unix_board, monkeypatch, fields, expected_message
):
    override_identity(monkeypatch, **fields)
    usb_host.plug(unix_board)
    for output in usb_host.run("flash", status=1).err, usb_host.run("boards").out:
        assert expected_message in output
        assert "pinceptron flash --firmware" in output


def test_a_blank_pico_gets_micropython_and_the_package(usb_host, unix_board):
    erase_files(unix_board)
    usb_host.mount_drive()
    usb_host.mount_drive("CAMERA", "Something-Else")
    assert "in its bootloader" in usb_host.run("flash", status=1).err
    received_images = simulate_boot_rom(usb_host, unix_board)
    output = usb_host.run(
        "flash", "--firmware", usb_host.write_file("new.uf2", build_uf2()), "--yes", "--json"
    )
    assert received_images == [build_uf2()]
    assert "perceptron.mpy" in json.loads(output.out)["copied"]
    assert not usb_host.backup_directory.exists()


@pytest.mark.parametrize("erases_files", [False, True])
def test_a_running_pico_keeps_its_files(usb_host, populated_board, erases_files):
    other_drive = usb_host.mount_drive("OTHER")
    running_bridge = usb_host.plug(populated_board)
    simulate_boot_rom(
        usb_host, populated_board, running_bridge=running_bridge, erases_files=erases_files
    )
    image = usb_host.write_file("new.uf2", build_uf2())
    output = usb_host.run(
        "flash", "--firmware", image, "--board", running_bridge.port, "--yes", "--json"
    )
    result = json.loads(output.out)
    assert read_user_files(populated_board) == read_backup(result["backup"]) == USER_FILES
    assert (populated_board.storage / "empty").is_dir()
    assert ("taught.model" in result["restored"]) == erases_files
    assert [path.name for path in other_drive.iterdir()] == ["INFO_UF2.TXT"]


def test_a_pico_too_old_for_the_loader_can_still_be_upgraded(usb_host, populated_board):
    # As in the Pico's first release, there is no crc32.
    old_module = populated_board.storage / "lib/binascii.py"
    old_module.write_text("from ubinascii import a2b_base64")
    simulate_boot_rom(
        usb_host, populated_board, running_bridge=usb_host.plug(populated_board), erases_files=True
    )
    warnings = []
    result = flashing.flash(
        firmware=usb_host.write_file("new.uf2", build_uf2()),
        confirm=lambda text: not warnings.append(text),
    )
    assert "cannot be read" in warnings[0]
    assert "perceptron.mpy" in result.copied


def test_a_pico_without_a_prompt_needs_bootsel(usb_host, monkeypatch):
    monkeypatch.setattr(repl, "INTERRUPT_TIMEOUT_S", 0.1)
    usb_host.plug(SilentDevice())
    output = usb_host.run(
        "flash", "--firmware", usb_host.write_file("new.uf2", build_uf2()), "--yes", status=1
    )
    assert "no MicroPython prompt. Hold the BOOTSEL button" in output.err


def test_each_failed_update_names_its_own_backup(usb_host, populated_board, monkeypatch):
    monkeypatch.setattr(drives, "_TIMEOUT_S", 0)
    usb_host.plug(populated_board)
    image = usb_host.write_file("new.uf2", build_uf2())
    output = [usb_host.run("flash", "--firmware", image, "--yes", status=1).err for _ in range(2)]
    archives = list(usb_host.backup_directory.iterdir())
    assert [read_backup(archive) for archive in archives] == [USER_FILES, USER_FILES]
    assert all(f"saved in {archive}. To restore them" in "".join(output) for archive in archives)
    assert "Hold the BOOTSEL button" in output[0]


def test_the_suggested_command_restores_a_backup(usb_host, populated_board, monkeypatch):
    monkeypatch.setattr(drives, "_TIMEOUT_S", 0)
    port = usb_host.plug(populated_board).port
    output = usb_host.run(
        "flash", "--firmware", usb_host.write_file("new.uf2", build_uf2()), "--yes", status=1
    ).err
    erase_files(populated_board)
    shutil.unpack_archive(next(usb_host.backup_directory.iterdir()), "unpacked")
    suggested_arguments = output.partition("`mpremote ")[2].partition("`")[0].split()
    command = [sys.executable, "-m", "mpremote", "connect", port, *suggested_arguments]
    subprocess.run(command, cwd="unpacked", check=True, timeout=60)
    assert read_user_files(populated_board) == USER_FILES


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stdin", "expected_message"),
    [(io.StringIO("y\n"), "add --yes"), (Terminal("\n"), "Nothing was")],
)
def test_nothing_is_erased_without_consent(
    usb_host, populated_board, monkeypatch, stdin, expected_message
):
    monkeypatch.setattr("sys.stdin", stdin)
    bridge = usb_host.plug(populated_board)
    output = usb_host.run(
        "flash", "--firmware", usb_host.write_file("new.uf2", build_uf2()), status=2
    ).err
    assert expected_message in output
    assert "Its files (5) will be saved" in output
    assert b"bootloader" not in bridge.host_bytes
    assert bridge.host_bytes.endswith(b"\x02\x04")  # so its own program runs again


def test_a_failed_backup_aborts_the_update(usb_host, populated_board, monkeypatch):
    def raise_board_error(*_):
        raise BoardError("The flash is worn.")

    monkeypatch.setattr(RemoteFilesystem, "read", raise_board_error)
    bridge = usb_host.plug(populated_board)
    output = usb_host.run(
        "flash", "--firmware", usb_host.write_file("new.uf2", build_uf2()), "--yes", status=1
    ).err
    assert "nothing was erased" in output
    assert b"bootloader" not in bridge.host_bytes


def test_unsaved_examples_are_backed_up_and_stop_the_update(
    usb_host, unix_board, tmp_path, monkeypatch
):
    monkeypatch.setenv("PINCEPTRON_CACHE", str(tmp_path / "cache"))
    expected = start_program_with_unsaved_examples(unix_board)
    bridge = usb_host.plug(unix_board)
    output = usb_host.run(
        "flash", "--firmware", usb_host.write_file("new.uf2", build_uf2()), "--yes", status=1
    )
    assert "could not save its latest examples (flash full)" in output.err
    assert Model.load(tmp_path / "cache/unsaved/examples.model").checksum == expected.checksum
    assert b"bootloader" not in bridge.host_bytes


def test_an_image_for_another_chip_is_rejected_before_the_bootloader(usb_host, pico, monkeypatch):
    override_identity(monkeypatch, machine="Misnamed board with RP2350")
    bridge, image = usb_host.plug(pico), usb_host.write_file("new.uf2", build_uf2(RP2350_ARM))
    output = usb_host.run("flash", "--firmware", image, "--yes", status=2).err
    assert f"is for the RP2350, but the chip at {bridge.port} is RP2040" in output
    assert b"bootloader" not in bridge.host_bytes


@pytest.mark.parametrize(
    ("image", "drive_count", "status", "expected_message"),
    [
        (build_uf2(), 0, 1, "Hold the BOOTSEL button"),
        (build_uf2(), 2, 1, "Choose one with --board"),
        (build_uf2(RP2350_ARM), 1, 2, "is for the RP2350, but"),
        (build_esp_image(), 1, 2, "is for the ESP32, but"),
        (build_esp_image(12, 0), 1, 2, "Nothing was erased"),
        (build_uf2()[:-1], 1, 2, "truncated"),
    ],
    ids=["none", "several", "rp2350", "esp32", "c2", "truncated"],
)
def test_an_invalid_request_writes_to_no_drive(
    usb_host, image, drive_count, status, expected_message
):
    for number in range(drive_count):
        usb_host.mount_drive(f"RPI-RP2{number}")
    output = usb_host.run(
        "flash", "--firmware", usb_host.write_file("new", image), "--yes", status=status
    )
    assert expected_message in output.err
    assert not list(usb_host.media_directory.glob("*/*.uf2"))


def test_a_drive_that_stays_mounted_is_reported(usb_host, monkeypatch):
    monkeypatch.setattr(drives, "_TIMEOUT_S", 0)
    usb_host.mount_drive()
    selected_drive, image = (
        usb_host.mount_drive("RP2350", "RP2350"),
        usb_host.write_file("new.uf2", build_uf2(RP2350_ARM)),
    )
    output = usb_host.run(
        "flash", "--firmware", image, "--board", selected_drive, "--yes", status=1
    )
    assert "did not accept the firmware" in output.err
    assert list(usb_host.media_directory.glob("*/*.uf2")) == [selected_drive / "firmware.uf2"]


def test_firmware_is_rejected_for_a_simulated_board(usb_host):
    assert "simulated" in usb_host.run("flash", "--board", "unix", "--firmware", "x", status=2).err
