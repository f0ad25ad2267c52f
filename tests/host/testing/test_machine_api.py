"""Users' own programs under the `board` fixture: `machine` behaves alike on both boards."""

import struct

import pytest

from pinceptron.errors import BoardError, InputError

pytestmark = pytest.mark.pinceptron_boards("unix", "pico-emulator")

IMPORTS = "import machine, time\nfrom machine import *\n"
IDLE_LOOP = "\nwhile True:\n    time.sleep_ms(10)\n"
SPI_BUSES = [
    "SPI(0, 1_000_000)",
    "SoftSPI(sck=Pin(2), mosi=Pin(3), miso=Pin(4))",
    "SoftSPI(polarity=1, phase=1, sck=Pin(2), mosi=Pin(3), miso=Pin(4))",
]
SPI_TRANSFER = """
cs = Pin(17, Pin.OUT, value=1)
def transfer(request, count=0):
    cs(0)
    spi.write(request)
    response = spi.read(count)
    cs(1)
    return list(response)
"""


@pytest.fixture
def run_source(board, tmp_path):
    """Start a program, and return its output after `wait_s` seconds."""

    def run(source, wait_s=0.6):
        path = tmp_path / "program.py"
        path.write_text(IMPORTS + source + IDLE_LOOP)
        board.run(path, wait_s=wait_s)
        return board.printed.splitlines()

    return run


def test_uart_carries_bytes_both_ways(board, run_source):
    device = board.uart(1)
    device.write("queued\n")
    run_source("""
uart = UART(1, 115200, tx=Pin(4), rx=Pin(5), timeout=5)
while True:
    if uart.any():
        uart.write(uart.readline().upper())
    time.sleep_ms(1)
""")
    assert device.read() == b"QUEUED\n"
    line = bytes(range(97, 123)) * 20 + b"\0\xff\n"
    device.write(line + b"second\n")
    assert device.expect("\n") == line.upper()
    assert device.expect(b"ND\n") == b"SECOND\n"
    with pytest.raises(AssertionError, match=r"sent b'', and not b'more', within 0\.05 s"):
        device.expect("more", within_s=0.05)
    with pytest.raises(BoardError, match=r"does not support board.uart\(2\). Its ids are \[0, 1\]"):
        board.uart(2)


def test_uart_device_responds_to_lines_and_binary_requests(board, run_source):
    board.uart(0, {b"AT\r\n": b"OK\r\n"}.get)
    board.uart(1, lambda request: request[::-1] if len(request) == 3 else None, terminator=b"")
    assert run_source("""
modem, sensor = UART(0, 9600, timeout=20), UART(1, 9600, timeout=20)
for command in "unknown", "AT":
    modem.write(command + "\\r\\n")
    print(modem.readline())
sensor.write(b"abcdef")
buffer = bytearray(4)
print(sensor.readinto(buffer), buffer.decode(), sensor.read())
""") == ["None", r"b'OK\r\n'", "4 cbaf b'ed'"]


@pytest.mark.parametrize(
    "source",
    [
        "uart.irq(lambda _: uart.write(uart.read()), UART.IRQ_RXIDLE)",
        """
import asyncio
async def echo():
    stream = asyncio.StreamReader(uart)
    stream.write(await stream.readline())
    await stream.drain()
asyncio.run(echo())
""",
    ],
    ids=["irq", "asyncio"],
)
def test_uart_wakes_the_program(board, run_source, source):
    run_source("uart = UART(1, 115200)\n" + source)
    device = board.uart(1)
    device.write("hello\n")
    assert device.expect("\n") == b"hello\n"


@pytest.mark.pinceptron_boards("esp32-emulator")
def test_esp32_has_uart_mocks_and_rejects_spi(board, run_source):
    modem = board.uart(1, {b"AT\n": b"OK\n"}.get)
    receiver = board.uart(2, rx=16, baudrate=9600)
    with pytest.raises(InputError, match="rx= and baudrate="):
        modem.write("too early")
    with pytest.raises(BoardError, match=r"esp32-emulator does not support board\.spi"):
        board.spi(5)
    run_source(
        """
modem, receiver = UART(1, 57600, tx=27, rx=26, timeout=100), UART(2, 9600, rx=16, timeout=5000)
modem.write("AT\\n")
modem.write(modem.readline())
modem.write(receiver.readline())
""",
        wait_s=0,
    )
    assert modem.expect("OK\n", within_s=5) == b"AT\nOK\n"
    receiver.write("$GPGGA\n")
    assert modem.expect("\n") == b"$GPGGA\n"


@pytest.mark.parametrize("bus", SPI_BUSES)
def test_spi_reaches_only_the_selected_device(board, run_source, bus):
    chip = board.spi(17, {0xD0: 0x60}, lambda value: {0x10: struct.pack(">h", value)})
    unselected = board.spi(20, {0xD0: 0x0F})
    board.sense(0x1234)
    assert run_source(f"""spi = {bus}{SPI_TRANSFER}
transfer(b"\\x74\\x27\\xa0")
print(transfer(b"\\xd0", 1), transfer(b"\\x90", 40)[:3], transfer(b"\\xf4", 2))
""") == ["[96] [18, 52, 0] [39, 160]"]
    assert (chip[0xF4], chip[0xF5]) == (0x27, 0xA0)
    assert chip.transfers == [b"\x74\x27\xa0", b"\xd0\0", b"\x90" + bytes(40), b"\xf4\0\0"]
    assert unselected.transfers == []
    chip.unplug()
    board.power_cycle(0.6)
    assert board.printed == "[0] [0, 0, 0] [0, 0]\n"


@pytest.mark.parametrize("bus", SPI_BUSES)
def test_spi_response_can_depend_on_the_current_byte(board, run_source, bus):
    def convert_mcp3008(request):
        return (100 * (request[1] >> 4 & 7)).to_bytes(3) if len(request) > 1 else None

    board.spi(17, respond=convert_mcp3008)
    assert run_source(f"""spi = {bus}{SPI_TRANSFER}
response = bytearray(3)
for channel in 1, 7:
    cs(0)
    spi.write_readinto(bytes([1, 0x80 | channel << 4, 0]), response)
    cs(1)
    print(int.from_bytes(response, "big"))
""") == ["100", "700"]


@pytest.mark.parametrize("bus", ["I2C(0, ", "SoftI2C("])
def test_i2c_scans_reads_and_writes(board, run_source, bus):
    chip = board.i2c(0x68, {0x3B: b"\x81\x7e\x00"})
    assert run_source(f"""
i2c = {bus}scl=Pin(5), sda=Pin(4))
print(i2c.scan(), list(i2c.readfrom_mem(0x68, 0x3B, 3)))
i2c.writevto(0x68, [b"\\x10", b"\\xa5\\x5a"])
try:
    i2c.readfrom(0x69, 1)
except OSError:
    print("absent")
""") == ["[104] [129, 126, 0]", "absent"]
    assert (chip[0x10], chip[0x11]) == (0xA5, 0x5A)


def test_pin_irq_sees_each_requested_edge(board, run_source):
    run_source("""
led = Pin("LED", Pin.OUT)
Pin(2, Pin.IN, Pin.PULL_UP).irq(lambda _: led(not led()), Pin.IRQ_FALLING)
Pin(3, Pin.IN, Pin.PULL_DOWN).irq(lambda pin: print("edge", pin()))
""")
    board.press(2, seconds=0.02)
    assert board.level(25) == 1
    board.set(2, 0)
    board.set(2, 1)  # a pulse of no duration
    board.expect(25, 0)
    for level in 1, 1, None:
        board.set(3, level)
        board.wait(0.02)
    assert board.printed == "edge 1\nedge 0\n"


@pytest.mark.parametrize("statement", ["deepsleep(300)", "time.sleep_ms(300); reset()"])
def test_resets_restart_the_program_with_their_cause(board, run_source, statement):
    source = f"""
UART(0).write(str(reset_cause()))
if reset_cause() == PWRON_RESET:
    {statement}
"""
    device = board.uart(0)
    run_source(source, wait_s=0)
    assert device.expect("1") == b"1"
    start_s = board.board.get_time_s()
    assert device.expect("3") == b"3"
    assert board.board.get_time_s() - start_s > 0.25
    board.power_cycle(0)
    assert device.expect("1") == b"1"


def test_timers_clocks_and_outputs(board, run_source):
    assert run_source(
        """
import neopixel
ticks = []
Timer(mode=Timer.ONE_SHOT, period=5, callback=lambda _: ticks.append("once"))
timer = Timer(freq=50, callback=lambda _: ticks.append("periodic"))
time.sleep_ms(50)
state = disable_irq()
timer.deinit()
enable_irq(state)
print(ticks)
RTC().datetime((2024, 2, 29, 3, 23, 59, 59, 0))
lightsleep(1100)
time.sleep_ms(100)
print(RTC().datetime()[:6])
servo = PWM(Pin(6))
servo.freq(50)
servo.duty_ns(1_500_000)
print(servo.freq(), servo.duty_u16(), time_pulse_us(Pin(2, Pin.IN, Pin.PULL_DOWN), 1, 500))
pixels = neopixel.NeoPixel(Pin(7), 2)
pixels[1] = 1, 2, 3
pixels.write()
print(pixels[1], list(pixels.buf))
Signal(Pin(8, Pin.OUT), invert=True).off()
Pin(9, Pin.OUT).toggle()
print(Pin(9)(), freq(), ADC(ADC.CORE_TEMP).read_u16() >> 4, len(unique_id()))
""",
        wait_s=2,
    ) == [
        "['once', 'periodic', 'periodic']",
        "(2024, 3, 1, 4, 0, 0)",
        "50 4915 -2",
        "(1, 2, 3) [0, 0, 0, 2, 1, 3]",
        "1 125000000 876 8",
    ]
    assert (board.level(8), board.level(9)) == (1, 1)


def test_time_pulse_us_measures_an_input(board, run_source):
    run_source(
        """
pin = Pin(2, Pin.IN, Pin.PULL_DOWN)
Pin(3, Pin.OUT).on()
print(time_pulse_us(pin, 1))
""",
        wait_s=0,
    )
    board.expect(3, 1)
    board.wait(0.002)
    for level in 1, 0:
        board.set(2, level)
        board.wait(0.01)
    board.wait(0.5)
    assert int(board.printed) == pytest.approx(10_000, rel=0.03)


@pytest.mark.pinceptron_boards("pico-emulator")
def test_pio_keeps_its_rate_while_the_core_sleeps(board, run_source):
    run_source(
        """
import rp2
@rp2.asm_pio(set_init=rp2.PIO.OUT_LOW)
def pulse():
    set(pins, 1)[4]
    set(pins, 0)[14]
rp2.StateMachine(0, pulse, freq=20_000, set_base=Pin(2)).active(1)
time.sleep(10)
""",
        wait_s=0.3,
    )
    assert board.duty(2) == pytest.approx(0.25, abs=0.02)


@pytest.mark.pinceptron_boards("pico-emulator")
@pytest.mark.parametrize(
    ("statement", "feature"),
    [
        ("import _thread; _thread.start_new_thread(print, ())", "_thread.start_new_thread"),
        ("lightsleep()", "machine.lightsleep"),
        ("bootloader()", "machine.bootloader"),
        (
            "usb = USBDevice(); usb.config(bytes(18), bytes(9), []); usb.active(1)",
            "machine.USBDevice",
        ),
    ],
)
def test_the_emulator_rejects_unsupported_features(run_source, statement, feature):
    with pytest.raises(BoardError, match=f"pico-emulator does not support {feature}"):
        run_source(statement)


@pytest.mark.pinceptron_boards("unix")
@pytest.mark.parametrize(
    ("statement", "feature"),
    [
        ("deepsleep()", "machine.deepsleep"),
        ("machine.bootloader()", "bootloader"),
        ("import rp2; rp2.StateMachine(0)", "StateMachine"),
        ("import rp2; rp2.DMA().config(read=b'a', write=bytearray(1), ctrl=0)", "rp2.DMA"),
        ("mem32[0xD0000004]", "mem32[0xd0000004]"),
        ("SPI(0, bits=16)", "bits=8"),
    ],
)
def test_unix_rejects_unsupported_features(run_source, statement, feature):
    assert any("Error" in line and feature in line for line in run_source(statement))
