"""Captures the emulated Pico's flash as a power loss at each flash operation would leave it."""

import random

from littlefs import LittleFS, UserContext

_FILE_SYSTEM_OFFSET = 0xA0000


def capture_power_loss_images(pico, operation):
    """Return `pico`'s flash before `operation`, and during and after each erase or write."""
    ssi, images = pico.mcu.ssi, [pico.flash]
    apply_command = ssi._apply_command

    def apply_and_capture():
        is_write = ssi._write_enabled and len(ssi._tx_buffer) >= 4
        torn_offset = is_write and ssi._address_from_buffer() + 24
        apply_command()
        if is_write:
            image = pico.flash
            images.extend([image[:torn_offset] + images[-1][torn_offset:], image])

    ssi._apply_command = apply_and_capture
    operation()
    ssi._apply_command = apply_command
    return images


def _mount_flash(flash):
    image = UserContext(len(flash) - _FILE_SYSTEM_OFFSET)
    image.buffer[:] = flash[_FILE_SYSTEM_OFFSET:]
    block_count = len(image.buffer) // 4096
    file_system = LittleFS(
        image,
        mount=False,
        block_size=4096,
        block_count=block_count,
        prog_size=256,
        read_size=32,
        cache_size=1024,
    )
    file_system.mount()
    return file_system


def create_filler(flash, free_blocks=16):
    """Return the contents of a file that leaves about `free_blocks` of the image `flash` free.

    With the flash this full, a block that littlefs takes from an incomplete free map is in use.
    """
    file_system = _mount_flash(flash)
    block_count = file_system.block_count - file_system.used_block_count - free_blocks
    return random.Random(0).randbytes(4096 * block_count)


def read_flash_files(flash, excluded_directory=None):
    """Return the files in the image `flash` by relative path, without `excluded_directory`."""
    file_system = _mount_flash(flash)
    files = {}
    for directory, subdirectories, names in file_system.walk("/"):
        subdirectories[:] = set(subdirectories) - {excluded_directory}
        for name in names:
            with file_system.open(path := f"{directory}/{name}".lstrip("/"), "rb") as stream:
                files[path] = stream.read()
    return files
