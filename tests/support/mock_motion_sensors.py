"""Runs in MicroPython, where it replaces the unix board's module `_i2c`.

Each part models the registers and the FIFO of its datasheet. `signal(time_ms)` gives three
accelerations in mg and three rates in degrees a second. A file "unplugged" disconnects the bus.
"""

import os
import struct
import time

PARTS = {}  # by address


class Part:
    byte_order, capacity, power_on_registers = "<", 32, ()

    def __init__(self, signal):
        self.signal = signal
        self.reset()

    def reset(self):
        self.registers = bytearray(256)
        for register, value in self.power_on_registers:
            self.registers[register] = value
        self.fifo, self.has_overflowed, self.frame_us, self.start_us = b"", False, None, 0

    def pack_counts(self, values, counts_per_unit):
        return struct.pack(self.byte_order + "3h", *[round(x * counts_per_unit) for x in values])

    def update_fifo(self):
        now_us = time.ticks_us()
        if not (self.is_fifo_enabled() and self.get_rate_hz()):
            self.fifo, self.has_overflowed, self.frame_us = b"", False, None
            return
        if self.frame_us is None:
            self.frame_us = self.start_us = now_us
        while self.frame_us + 1e6 / self.get_rate_hz() <= now_us:
            self.frame_us += 1e6 / self.get_rate_hz()
            self.fifo += self.pack_frame(self.signal((self.frame_us - self.start_us) / 1000))
            if len(self.fifo) > self.capacity:
                self.fifo, self.has_overflowed = self.fifo[-self.capacity :], True

    def pop_bytes(self, count):
        assert count <= len(self.fifo), "the driver read an empty FIFO"
        data, self.fifo = self.fifo[:count], self.fifo[count:]
        return data

    def read(self, register, count):
        return self.registers[register : register + count]


class MPU6050(Part):
    byte_order, capacity, power_on_registers = ">", 1024, ((0x6B, 0x40), (0x75, 0x68))

    def is_fifo_enabled(self):
        return self.registers[0x6A] & 0x40

    def get_rate_hz(self):
        base_hz = 1000 if 0 < self.registers[0x1A] < 7 else 8000
        return 0 if self.registers[0x6B] & 0x40 else base_hz / (1 + self.registers[0x19])

    def pack_frame(self, values):
        acceleration = self.pack_counts(values[:3], 16.384 / (1 << (self.registers[0x1C] >> 3)))
        rotation = self.pack_counts(values[3:], 131.2 / (1 << (self.registers[0x1B] >> 3)))
        sources = self.registers[0x23]
        return acceleration * (sources & 0x08 > 0) + rotation * (sources & 0x70 == 0x70)

    def read(self, register, count):
        if register == 0x3A:
            is_flagged = self.has_overflowed and self.registers[0x38] & 0x10
            self.has_overflowed = False
            return b"\x10" if is_flagged else b"\0"
        if register == 0x72:
            return struct.pack(">H", len(self.fifo))
        return self.pop_bytes(count) if register == 0x74 else super().read(register, count)


class MPU6500(MPU6050):
    capacity, power_on_registers = 512, ((0x6B, 0x01), (0x75, 0x70))


class LSM6DS3(Part):
    capacity, power_on_registers = 4092, ((0x0F, 0x69), (0x12, 0x04))

    def is_fifo_enabled(self):
        return self.registers[0x0A] == self.registers[0x10] >> 4 << 3 | 6

    def get_rate_hz(self):
        return (0, 13, 26, 52, 104, 208, 416, 833, 1666)[self.registers[0x10] >> 4]

    def pack_frame(self, values):
        mg_per_count = (0.061, 0.488, 0.122, 0.244)[self.registers[0x10] >> 2 & 3]
        mdps_per_count = (8.75, 17.5, 35, 70)[self.registers[0x11] >> 2 & 3]
        rotation = self.pack_counts(values[3:], 1000 / mdps_per_count)
        acceleration = self.pack_counts(values[:3], 1 / mg_per_count)
        return rotation * (self.registers[0x08] >> 3 == 1) + acceleration * (self.registers[8] & 1)

    def read(self, register, count):
        if register == 0x3A:
            return struct.pack("<HH", len(self.fifo) // 2 | self.has_overflowed << 14, 0)
        return self.pop_bytes(count) if register == 0x3E else super().read(register, count)


class ADXL345(Part):
    capacity, power_on_registers = 33 * 6, ((0x00, 0xE5), (0x2C, 0x0A))

    def is_fifo_enabled(self):
        return self.registers[0x38] >> 6 == 2

    def get_rate_hz(self):
        return 3200 / (1 << 15 - self.registers[0x2C]) if self.registers[0x2D] & 8 else 0

    def pack_frame(self, values):
        data_format = self.registers[0x31]
        return self.pack_counts(values[:3], 0.256 / (1 if data_format & 8 else 1 << data_format))

    def read(self, register, count):
        if register == 0x39:
            return bytes([len(self.fifo) // 6])
        return self.pop_bytes(6) if register == 0x32 else super().read(register, count)


class LIS3DH(Part):
    capacity, power_on_registers = 32 * 6, ((0x0F, 0x33), (0x20, 0x07))

    def is_fifo_enabled(self):
        return self.registers[0x24] & 0x40 and self.registers[0x2E] >> 6 == 2

    def get_rate_hz(self):
        return (0, 1, 10, 25, 50, 100, 200, 400)[self.registers[0x20] >> 4]

    def pack_frame(self, values):
        return self.pack_counts(values[:3], 16 / (1, 2, 4, 12)[self.registers[0x23] >> 4 & 3])

    def read(self, register, count):
        if register == 0x2F:
            frame_count = len(self.fifo) // 6
            return bytes([0x5F if frame_count == 32 else frame_count or 0x20])
        return self.pop_bytes(count) if register == 0xA8 else super().read(register, count)


class I2C:
    def __init__(self, *_, **pins):
        pass

    def scan(self):
        return sorted(PARTS)

    def _select_part(self, address):
        if "unplugged" in os.listdir():
            for part in PARTS.values():
                part.reset()
        elif address in PARTS:
            PARTS[address].update_fifo()
            return PARTS[address]
        raise OSError(5)

    def writeto_mem(self, address, register, data):
        part = self._select_part(address)
        part.registers[register : register + len(data)] = data
        part.update_fifo()

    def readfrom_mem(self, address, register, count):
        return bytes(self._select_part(address).read(register, count))

    def readfrom_mem_into(self, address, register, buffer):
        data = self.readfrom_mem(address, register, len(buffer))
        assert len(data) == len(buffer)
        buffer[:] = data
