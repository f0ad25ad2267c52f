"""The link under faults: a run ends with a fault-free run's checksum, or with a clear message."""

import random
import re
import subprocess
import sys

import pytest

from pinceptron import samples
from pinceptron.boards.connection import Connection
from pinceptron.boards.link import escape_ctrl_c
from pinceptron.boards.repl import RawRepl
from pinceptron.boards.rpc import rpc_train
from pinceptron.boards.unix.board import UnixBoard
from pinceptron.errors import BoardError, RemoteError
from pinceptron.training.train import TrainingInterrupted, train
from pinceptron_device.link import frames
from support.faulty_links import (
    DisconnectingLink,
    Esp32UartLink,
    FaultInjectingLink,
    LinkProxy,
    NoisyLink,
)
from support.pty_bridge import PtyBridge

FINAL_PING_ID = 200  # which no seeded ping has
ROOM = samples.room(600)
TRAIN_OPTIONS = {"model": "mlp", "hidden": 4, "epochs": 6}


@pytest.fixture(scope="module")
def reference(unix_connection):
    return train(ROOM, unix_connection, **TRAIN_OPTIONS)


def test_all_byte_values_round_trip(connection):
    data = bytes(range(256)) + b"\x03" * 144 + bytes(range(255, -1, -1))
    connection.call(rpc_train.create_network, "perceptron", len(data) // 4 - 1, {}, [])
    connection.call(rpc_train.write_buffer, "weights", 0, data=data)
    assert connection.call(rpc_train.get_weights) == data


def test_a_remote_exception_is_raised_and_the_link_stays_usable(connection):
    connection.call(rpc_train.create_network, "perceptron", 2, {}, [])
    with pytest.raises(RemoteError, match="past the end of the weights"):
        connection.call(rpc_train.write_buffer, "weights", 9, data=bytes(4))
    assert connection.call(rpc_train.get_weights) == bytes(12)


@pytest.mark.parametrize("window_size", [2, frames.MAX_FRAMES_IN_FLIGHT])
@pytest.mark.parametrize("seed", range(4))
def test_line_noise_does_not_change_the_model(unix_board, reference, seed, window_size):
    link = NoisyLink(unix_board, 1 / 1000, seed)
    link.max_frames_in_flight = window_size
    assert train(ROOM, link, **TRAIN_OPTIONS).model.checksum == reference.model.checksum
    assert link.fault_count > 5


def test_line_noise_does_not_change_the_model_on_the_pico(pico_connection, unix_connection):
    table = samples.room(150)
    link = NoisyLink(pico_connection.board, 1 / 500, seed=1)
    expected = train(table, unix_connection, epochs=3).model.checksum
    assert train(table, Connection(link), epochs=3).model.checksum == expected
    assert link.fault_count > 3
    pico_connection.repl.soft_reset()


def test_installation_survives_line_noise():
    with UnixBoard() as board:
        link = NoisyLink(board, 1 / 1000, seed=0)
        assert Connection(link).installed_files and link.fault_count > 30
        assert Connection(board, verify=True).installed_files == []


@pytest.mark.parametrize("window_size", [2, frames.MAX_FRAMES_IN_FLIGHT])
def test_duplicate_frames_are_executed_once(unix_board, reference, window_size):
    class DuplicatingLink(LinkProxy):
        max_frames_in_flight = window_size

        def write(self, data):
            super().write(data * 2 if data[0] == frames.SYNC else data)

    assert (
        train(ROOM, DuplicatingLink(unix_board), **TRAIN_OPTIONS).model.checksum
        == reference.model.checksum
    )


@pytest.mark.parametrize("phase", ["from the start", "in mid-run"])
def test_excessive_noise_raises_a_board_error(unix_board, phase):
    link = NoisyLink(unix_board, 0, seed=0)
    board = link if phase == "from the start" else Connection(link)
    link.error_rate = 0.2
    with pytest.raises(BoardError, match="cable"):
        train(ROOM, board, **TRAIN_OPTIONS)


def test_an_esp32_input_buffer_never_overflows(reference):
    with UnixBoard() as board:
        Connection(board)
        (board.storage / "lib/pinceptron_device/training_loop.mpy").unlink()
        link = Esp32UartLink(board)
        assert train(ROOM, link, **TRAIN_OPTIONS).model.checksum == reference.model.checksum
        assert link.dropped_bytes == 0


@pytest.mark.parametrize("fault_type", ["reset", "pulled cable", "extra Ctrl-C"])
def test_training_resumes_after_a_link_loss(unix_board, reference, fault_type):
    link = {
        "reset": lambda: FaultInjectingLink(unix_board, unix_board.power_cycle),
        "pulled cable": lambda: DisconnectingLink(unix_board),
        "extra Ctrl-C": lambda: FaultInjectingLink(unix_board, lambda: unix_board.write(b"\x03")),
    }[fault_type]()
    connection = Connection(link)
    link.fault_offsets = [link.sent_bytes + offset for offset in (30, 2500, 9000, 21_000, 33_000)]
    outcome = train(ROOM, connection, **TRAIN_OPTIONS)
    assert (outcome.model.checksum, connection.reconnect_count) == (reference.model.checksum, 5)
    assert outcome.history.errors == reference.history.errors


def test_the_self_test_resumes_after_a_reset(unix_board, reference):
    link = DisconnectingLink(unix_board)
    Connection(link)
    link.fault_offsets, link.sent_bytes = [link.sent_bytes + 700], 0
    assert train(ROOM, link, **TRAIN_OPTIONS).model.checksum == reference.model.checksum
    assert not link.fault_offsets


def test_training_resumes_after_a_pico_reset(pico, unix_connection):
    table, link = samples.room(100), FaultInjectingLink(pico, pico.power_cycle)
    connection = Connection(link)
    link.fault_offsets = [link.sent_bytes + 1000]
    expected = train(table, unix_connection, model="adaline", batch=True, epochs=4).model.checksum
    assert (
        train(table, connection, model="adaline", batch=True, epochs=4).model.checksum == expected
    )
    assert connection.reconnect_count == 1


def test_ctrl_c_keeps_the_last_complete_epoch(unix_board, reference):
    def interrupt_in_epoch_4(text):
        if text.startswith("Epoch 3"):
            link.fault_offsets = [link.sent_bytes + 20]

    def interrupt():
        raise KeyboardInterrupt

    link = FaultInjectingLink(unix_board, interrupt)
    connection = Connection(link)
    with pytest.raises(TrainingInterrupted) as interruption:
        train(ROOM, connection, report=interrupt_in_epoch_4, **TRAIN_OPTIONS)
    assert interruption.value.model.epochs == 3
    resumed = train(ROOM, connection, model=interruption.value.model, epochs=3)
    assert resumed.model.checksum == reference.model.checksum


@pytest.mark.parametrize(
    "program", ["while True: pass", "while True: print('tick > 1>', chr(4))", "input()"]
)
def test_connecting_stops_a_program_and_keeps_its_file(each_board, program):
    Connection(each_board).files.write("main.py", program.encode())
    each_board.power_cycle()
    each_board.read(0.05)
    connection = Connection(each_board)
    assert connection.installed_files == []
    assert connection.files.read("main.py") == program.encode()


def test_connecting_stops_a_printing_timer(pico):
    program = "from machine import Timer\nTimer(period=2, callback=lambda _: print('tick'))"
    Connection(pico).files.write("main.py", program.encode())
    pico.power_cycle()
    pico.wait(0.1)
    assert b"tick" in pico.read(0.01)
    assert Connection(pico).installed_files == []


def test_source_files_that_shadow_the_package_are_removed(unix_board):
    directory = unix_board.storage / "lib/pinceptron_device"
    (directory / "server.py").write_text("raise ImportError")
    (directory / "notes.py").write_text("mine")
    assert Connection(unix_board).call(rpc_train.get_free_bytes) > 0
    assert [path.name for path in directory.glob("*.py")] == ["notes.py"]


def test_connecting_recovers_from_a_partial_frame(each_board):
    Connection(each_board).call(rpc_train.release_network)
    each_board.write(frames.encode_frame(1, frames.PART, bytes(100))[:40])
    assert Connection(each_board).call(rpc_train.get_free_bytes) > 100_000


def test_mpremote_can_interrupt_a_partial_frame(pico):
    Connection(pico).call(rpc_train.release_network)
    pico.write(frames.encode_frame(1, frames.PART, bytes(100))[:40])
    with PtyBridge(pico) as bridge:
        command = [sys.executable, "-m", "mpremote", "connect", bridge.port, "eval", "6*7"]
        assert subprocess.run(command, capture_output=True, timeout=120).stdout.strip() == b"42"


def test_the_server_survives_random_frames(unix_board):
    connection, generator = Connection(unix_board), random.Random(0)
    connection.call(rpc_train.create_network, "perceptron", 2, {}, [])
    connection.call(rpc_train.write_buffer, "weights", 0, data=b"canary bytes")
    for index in range(4000):
        # Long runs of parts overflow the message buffer; in-order frames pass the sequence check.
        frame_type = (
            frames.PART if index % 200 < 60 else generator.choice([0x10, 0x11, 0x12, 0x13, 0x22, 9])
        )
        sequence = generator.choice([index % 16] * 9 + [generator.randrange(256)])
        payload = generator.randbytes(generator.choice([0, 1, 4, 112, 112]))
        frame = escape_ctrl_c(frames.encode_frame(sequence, frame_type, payload))
        if index % 7 == 0:
            frame = generator.randbytes(9).replace(b"\x03", b"") + frame[: generator.randrange(130)]
        unix_board.write(frame)
        assert b"Traceback" not in unix_board.read(0)
    # What is still unread would be typed into the REPL, so wait for the response to a final ping.
    unix_board.write(
        bytes(frames.MAX_BODY) + escape_ctrl_c(frames.encode_frame(FINAL_PING_ID, frames.PING))
    )
    output = b""
    while not output.endswith(frames.encode_frame(FINAL_PING_ID, frames.PONG)):
        output += (data := unix_board.read(60))
        assert data
    read_weights = (
        "from pinceptron_device import rpc_train\n"
        "result = str(bytes(rpc_train.get_weights()), 'ascii')"
    )
    assert connection.repl.run(read_weights) == "canary bytes"


def test_random_responses_raise_a_board_error(unix_board):
    class RandomResponseLink(LinkProxy):
        is_random, generator = False, random.Random(0)

        def read(self, timeout_s):
            if not self.is_random:
                return super().read(timeout_s)
            frame_type = self.generator.choice([frames.ACK, frames.PONG, frames.NAK, 7])
            payload = self.generator.randbytes(self.generator.choice([0, 3, 5, 112]))
            return frames.encode_frame(self.generator.randrange(16), frame_type, payload)

    link = RandomResponseLink(unix_board)
    connection = Connection(link)
    for _ in range(20):
        link.is_random = False
        connection.repl.soft_reset()  # Ctrl-C during a GC leaves the unix port's heap locked
        connection.call(rpc_train.release_network)
        link.is_random = True
        with pytest.raises(BoardError):
            connection.call(rpc_train.get_free_bytes)


def test_a_result_that_exceeds_the_heap_raises_memory_error_without_a_retry():
    class BytewiseLink(LinkProxy):
        buffered = b""

        def read(self, timeout_s):
            data = self.buffered or super().read(timeout_s)
            self.buffered = data[1:]
            return data[:1]

    with UnixBoard(heap="100K") as board:
        repl = RawRepl(BytewiseLink(board))
        repl.soft_reset()
        with pytest.raises(RemoteError, match="MemoryError: memory allocation failed"):
            repl.run("result = 'x' * 40_000")
        assert repl.run("result = len(bytes(70_000))") == 70_000 and not repl.retry_count


@pytest.mark.parametrize("corrupt_request", [b"<182C>\n", b"<182\n", b"<182>"])
def test_a_corrupt_line_request_causes_no_timeout(unix_board, corrupt_request):
    replacements = iter([corrupt_request])

    class CorruptingLink(LinkProxy):
        def read(self, timeout_s):
            data = super().read(timeout_s)
            while re.search(rb"<\d*>?\r?\Z", data):  # a request may be split across reads
                data += super().read(timeout_s)
            return re.sub(rb"<182>\r?\n", lambda match: next(replacements, match[0]), data)

    repl = RawRepl(CorruptingLink(unix_board))
    repl.soft_reset()
    assert repl.run("result = len(data)", bytes(400)) == 400
    assert not repl.retry_count and not list(replacements)
