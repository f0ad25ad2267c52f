"""Runs a deployment beside other asyncio tasks. Deploy first, and then copy this as main.py.

pinceptron deploy washer.model --sensor mpu6050
mpremote cp asyncio_display.py :main.py

While a task blocks, a motion sensor's FIFO keeps its readings, and the next step catches up.
"""

import asyncio
import time

from pinceptron_device.standalone import create_controller, read_settings

controller = create_controller(read_settings())
assert controller.supervisor
supervisor = controller.supervisor
run_due_tasks = supervisor.run_due_tasks


async def run_model():
    while True:
        try:
            controller.step()  # reads, predicts and drives the outputs
        except Exception as error:  # such as an unplugged sensor, which later steps retry
            controller.fail(error)
        run_due_tasks()  # feeds the watchdog, and serves `pinceptron watch`
        await asyncio.sleep_ms(4)


async def refresh_display():
    while True:
        print("display:", controller.answer)
        time.sleep_ms(26)  # as long as an SSD1306's show() blocks
        await asyncio.sleep_ms(500)


async def main():
    await asyncio.gather(run_model(), refresh_display())


try:
    supervisor.watchdog.start()
    asyncio.run(main())
finally:
    controller.close()
