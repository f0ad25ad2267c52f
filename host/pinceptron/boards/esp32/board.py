"""Stock ESP32 firmware on esp32sim. Simulated time passes only while the host waits."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ...errors import BoardError, InputError
from ..simulation.board import OTHER_BOARDS_HINT, SimulatedBoard, reject_feature
from ..simulation.buses import Buses, UARTLine
from ..simulation.flash_image import FlashStore, add_files
from ..simulation.stimuli import MAX_ADC_COUNT, Waveform
from .chips import EMULATED_CHIPS, check_emulator
from .esp32sim import Message, Simulation, SocketBoardSimulation, UartLinkSimulation
from .microphone import MAX_STEP_S, MicrophoneStream

BAUD_RATE = 115_200
_BYTE_S = 10 / BAUD_RATE
_FLASH_BYTES = 4 << 20
_MAX_BACKLOG_BYTES = 4096  # of console output that is still on the wire
_READ_BATCH_BYTES = 64  # a USB serial bridge's packet
_KEEPALIVE_S = 10.0  # of wall time; esp32sim exits after 30 s without an exchange
# The mask ROM prints this after light sleep, from which esp32sim never wakes.
_RTC_WATCHDOG_RESET = b"rst:0x10 (RTCWDT_RTC_R"


class EmulatedESP32(SimulatedBoard):
    """The board called `name`, a key of `EMULATED_CHIPS`, with its console at 115,200 baud.

    `storage` is a directory that keeps the flash between uses, and `flash` an image to start from.
    With neither, the board holds MicroPython alone. If `can_preload` is false, every file goes
    over the console, as to a physical board.

    `microphone_pin` is the data pin of a microphone on I2S(0), which limits the speed to real time.
    `access_point` is the SSID and password of a Wi-Fi network that leads nowhere. They and the
    analog inputs take effect at the next power-on.
    """

    def __init__(
        self,
        name: str = "esp32-emulator",
        storage: Path | None = None,
        *,
        flash: bytes | None = None,
        can_preload: bool = True,
    ) -> None:
        if problem := check_emulator():
            raise BoardError(problem)
        self.name, self.chip, self._can_preload = name, EMULATED_CHIPS[name], can_preload
        firmware = self.chip.firmware.fetch_file().read_bytes()
        self._store = FlashStore(storage, firmware, flash)
        blank_flash = (b"\xff" * self.chip.firmware_offset + firmware).ljust(_FLASH_BYTES, b"\xff")
        self.flash = self._store.initial_flash or blank_flash  # as of the last power-off
        self._temp_directory = TemporaryDirectory(prefix="pinceptron-")
        self._flash_path = Path(self._temp_directory.name, "flash.bin")
        self._input_levels: dict[int, int | None] = {}
        self._adc_counts: dict[int, int] = {}
        self.microphone_pin: int | None = None
        self.access_point: tuple[str, str] | None = None
        self.buses = Buses(uart_ids=(1, 2) if self.chip.has_socket_board else ())
        for line in self.buses.uarts.values():
            line.on_enqueue = partial(self._send_uart_data, line)
        self._power_on_s = 0.0
        self._recent_output = b""  # the end of what `read` has returned
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._worker = ThreadPoolExecutor(1)
        self._power_on()
        threading.Thread(target=self._keep_alive, daemon=True).start()

    @property
    def has_microphone(self) -> bool:
        return self._microphone is not None

    def write(self, data: bytes) -> None:
        self._queue_uart_input(self.chip.console_rx_pin, BAUD_RATE, data)

    def read(self, timeout_s: float) -> bytes:
        deadline = self.get_time_s() + timeout_s
        while self.get_time_s() < deadline:
            batch_bytes = min(len(self._output), _READ_BATCH_BYTES)
            if batch_bytes and self._count_arrived_bytes() >= batch_bytes:
                break
            batch_end_s = self._output_end_s - (len(self._output) - batch_bytes) * _BYTE_S
            self._run_step(min(deadline, batch_end_s) if batch_bytes else deadline)
        with self._lock:
            data = bytes(self._output[: self._count_arrived_bytes()])
            del self._output[: len(data)]
        self._recent_output = self._recent_output[1 - len(_RTC_WATCHDOG_RESET) :] + data
        if _RTC_WATCHDOG_RESET in self._recent_output:
            hint = f"The RTC watchdog reset the chip, as it does in that case. {OTHER_BOARDS_HINT}"
            reject_feature(self.name, "machine.lightsleep", hint)
        return data

    def wait(self, seconds: float) -> None:
        """Let `seconds` of simulated time pass."""
        deadline = self.get_time_s() + seconds
        while self.get_time_s() < deadline:
            self._run_step(deadline)

    def get_time_s(self) -> float:
        return self._power_on_s + self._simulation.time_ns / 1e9

    def set_digital_input(self, pin: int, level: int | None) -> None:
        self._check_gpio(pin)
        self._input_levels[pin] = level
        if level is None:
            self._queue_input({"type": "release", "pin": pin})
        else:
            self._queue_input({"type": "gpio_in", "pin": pin, "level": int(bool(level))})

    def set_analog_input(self, pin: int, fraction: float) -> None:
        count = round(fraction * MAX_ADC_COUNT)
        self.has_pending_analog_input |= self._adc_counts.get(pin) != count
        self._adc_counts[pin] = count

    def play(self, pin: int, waveform: Waveform) -> None:
        """Play 14 of the 16 bits of `waveform`, if `pin` is `microphone_pin`.

        It starts up to 20 ms late, or up to 180 ms if it replaces a waveform that is playing.
        """
        if not (pin == self.microphone_pin and self._microphone):
            feature = f"playing into pin {pin}, which is not an I2S microphone's data pin"
            reject_feature(self.name, feature, OTHER_BOARDS_HINT)
        with self._lock:
            self._microphone.play(waveform, self.get_time_s())

    def get_level(self, pin: int) -> int:
        self._check_gpio(pin)
        return self._output_levels.get(pin, 0)

    def measure_duty(self, pin: int) -> float:
        reject_feature(self.name, f"reading the PWM duty of pin {pin}", OTHER_BOARDS_HINT)

    def preload(self, files: dict[str, bytes]) -> bool:
        """Write `files` into the flash image, which takes a power cycle."""
        if not self._can_preload:
            return False
        with self._lock:
            self._power_off()
            flash = add_files(self.flash, files)
            self.flash = flash or self.flash
            self._power_on()
        return flash is not None

    def power_cycle(self) -> None:
        """Cut the power within 2**24 cycles (0.1 s), and boot from what the flash then holds."""
        with self._lock:
            self._power_off()
            self._power_on()

    def close(self) -> None:
        with self._lock:
            if self._closed.is_set():
                return
            self._closed.set()
            self._worker.shutdown(wait=False, cancel_futures=True)
            with self._temp_directory:
                self._power_off()
        self._store.save(self.flash)

    def _power_on(self) -> None:
        self._pending_inputs: list[Message] = []
        self._output = bytearray()
        self._output_end_s: float = 0.0  # when the last byte of `_output` has crossed the wire
        self._output_levels: dict[int, int] = {}
        self.has_pending_analog_input = False
        self._flash_path.write_bytes(self.flash)
        start = SocketBoardSimulation if self.chip.has_socket_board else UartLinkSimulation
        arguments = ["--psram-mb", "0"] if self.chip.name == "esp32s3" else []
        for pin, count in self._adc_counts.items():
            arguments += ["--adc-raw", f"{pin}={count}"]
        if self.access_point:
            arguments += ["--wifi", "ssid={},psk={}".format(*self.access_point)]
        self._microphone: MicrophoneStream | None = None
        if self.microphone_pin is not None:
            self._microphone = MicrophoneStream(self._flash_path.parent)
            arguments += self._microphone.arguments
        self._simulation: Simulation = start(self.chip, self._flash_path, arguments)
        for pin, level in self._input_levels.items():
            self.set_digital_input(pin, level)

    def _power_off(self) -> None:
        self._simulation.stop()
        if self._microphone:
            self._microphone.close()
        self._power_on_s, self._simulation.time_ns = self.get_time_s(), 0
        self.flash = self._flash_path.read_bytes()

    def _queue_input(self, message: Message) -> None:
        with self._lock:
            self._pending_inputs.append(message)

    def _queue_uart_input(self, pin: int, baud_rate: int, data: bytes) -> None:
        self._queue_input({"type": "uart_rx", "pin": pin, "baud": baud_rate, "data": data.hex()})

    def _run_step(self, until_s: float) -> None:
        """On a worker thread, KeyboardInterrupt cannot leave an exchange incomplete."""
        self._worker.submit(self._exchange_messages, until_s).result()

    def _exchange_messages(self, until_s: float) -> None:
        with self._lock:
            if self._microphone and self._microphone.is_playing:
                self._microphone.refill_queue(self.get_time_s())
                until_s = min(until_s, self.get_time_s() + MAX_STEP_S)
            inputs, self._pending_inputs = self._pending_inputs, []
            until_ns = round((until_s - self._power_on_s) * 1e9)
            for message in self._simulation.run_step(inputs, until_ns):
                if message["type"] == "gpio_out":
                    self._output_levels.update(message["changes"])
                elif message["type"] == "uart_tx" and message["port"] == 0:
                    time_s = self._power_on_s + message["t"] / 1e9
                    self._queue_output(bytes.fromhex(message["data"]), time_s)
                elif message["type"] == "uart_tx" and message["port"] in self.buses.uarts:
                    line = self.buses.uarts[message["port"]]
                    if message["rx"] is not None and message["baud"]:
                        line.rx_route = line.rx_route or (message["rx"], message["baud"])
                    line.transmit(bytes.fromhex(message["data"]))

    def _send_uart_data(self, line: UARTLine) -> None:
        data = line.receive(len(line.to_board))
        if not line.rx_route:
            raise InputError(
                f"{self.name} does not know the route of a UART that has sent nothing. "
                "Give board.uart the program's rx= and baudrate=."
            )
        self._check_gpio(line.rx_route[0])
        self._queue_uart_input(*line.rx_route, data)

    def _queue_output(self, data: bytes, time_s: float) -> None:
        """Queue `data`, which entered the UART's FIFO at `time_s`, to arrive at the baud rate.

        esp32sim's FIFO never fills and blocks the firmware, so the backlog is bounded here.
        """
        self._output += data
        end_s = max(self._output_end_s, time_s) + len(data) * _BYTE_S
        self._output_end_s = min(end_s, time_s + _MAX_BACKLOG_BYTES * _BYTE_S)

    def _count_arrived_bytes(self) -> int:
        in_transit_bytes = max(0, round((self._output_end_s - self.get_time_s()) / _BYTE_S))
        return max(0, len(self._output) - in_transit_bytes)

    def _check_gpio(self, pin: int) -> None:
        if not self.chip.has_socket_board:
            reject_feature(self.name, "access to its GPIO pins", "Use another emulated ESP32.")
        if not 0 <= pin < self.chip.pin_count:
            raise InputError(f"{self.name} has pins 0 to {self.chip.pin_count - 1}, not {pin}.")

    def _keep_alive(self) -> None:
        """Run the smallest step whenever the host has run none for `_KEEPALIVE_S`."""
        previous_s = -1.0
        while not self._closed.wait(_KEEPALIVE_S / 2):
            with self._lock:
                if self.get_time_s() == previous_s and not self._closed.is_set():
                    try:
                        self._exchange_messages(previous_s)
                    except BoardError:
                        return  # the host's next step reports it
                previous_s = self.get_time_s()
