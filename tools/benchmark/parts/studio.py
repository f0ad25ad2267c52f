"""The studio on the unix board, in headless Chromium: repaint latency and memory growth."""

import gc
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import Browser, Page

from pinceptron.boards.unix.board import UnixBoard
from pinceptron.session import connect
from pinceptron.studio import Studio
from tools.browser import (
    click_buttons,
    create_page,
    get_page_coordinates,
    launch_chromium,
    load_page,
)

from ..context import BenchmarkContext
from ..measurement import Measurement

_ACTION_COUNT = 20
_HOUR_OF_READINGS = 3600 * 20
_FAST_HZ = 500

# Records the time from a click or key to the first repaint with the board's new boundary.
_LATENCY_SCRIPT = """() => {
    const named = (name) => Bokeh.documents[0].get_model_by_name(name)
    let pressed = null, arrived = false
    window.latencies = []
    for (const name of ["click", "keydown"])
        addEventListener(name, (event) => { pressed = event.timeStamp; arrived = false }, true)
    named("regions").properties.data.change.connect(() => arrived = true)
    Bokeh.index.find_one(named("boundary")).repainted.connect(() => {
        if (pressed && arrived) { latencies.push(performance.now() - pressed); pressed = null }
    })
}"""


def run_benchmarks(context: BenchmarkContext) -> Iterator[Measurement]:
    with launch_chromium() as browser:
        yield from _measure_playground(browser)
        yield from _measure_sensor_page(browser)
        yield from _measure_memory(browser)


def _measure_playground(browser: Browser) -> Iterator[Measurement]:
    with _open_studio(browser) as (_, _, page):
        click_buttons(page, "Hidden layer")
        points = np.random.default_rng(0).uniform(-2.5, 2.5, (_ACTION_COUNT, 2)).tolist()
        actions = [
            partial(page.mouse.click, *get_page_coordinates(page, *point)) for point in points
        ]
        yield from _measure_latency("Studio: a click to its picture", page, actions)


def _measure_sensor_page(browser: Browser) -> Iterator[Measurement]:
    with _open_studio(browser, "adc26,adc27") as (board, _, page):
        random = np.random.default_rng(0)

        def teach_class(index: int) -> None:
            for pin in (26, 27):
                board.pins.drive(pin, int(random.normal(20_000 + 20_000 * index, 4000)))
            time.sleep(0.15)
            page.keyboard.press(str(index + 1))

        page.get_by_text("Decision boundary and weights").click()
        page.locator("#boundary").scroll_into_view_if_needed()
        teach_class(0)
        actions = [partial(teach_class, (number + 1) % 2) for number in range(_ACTION_COUNT)]
        yield from _measure_latency("Studio: a key to its picture", page, actions)


def _measure_latency(task: str, page: Page, actions: list[partial[None]]) -> Iterator[Measurement]:
    time.sleep(1)
    page.evaluate(_LATENCY_SCRIPT)
    for count, action in enumerate(actions, 1):
        action()
        page.wait_for_function(f"latencies.length == {count}", polling=100)
        time.sleep(0.3)
    latencies_ms = page.evaluate("latencies")
    yield Measurement(f"{task}, median", median(latencies_ms), "ms")
    yield Measurement(f"{task}, slowest of {len(latencies_ms)}", max(latencies_ms), "ms")


def _measure_memory(browser: Browser) -> Iterator[Measurement]:
    """Stream the default rate's hour of readings at a higher rate, with a model predicting."""
    with _open_studio(browser, "adc26,adc27", _FAST_HZ) as (board, studio, page):
        devtools = page.context.new_cdp_session(page)

        def get_page_bytes() -> int:
            devtools.send("HeapProfiler.collectGarbage")
            return int(devtools.send("Runtime.getHeapUsage")["usedSize"])

        def get_server_bytes() -> int:
            gc.collect()
            return tracemalloc.get_traced_memory()[0]

        def measure_after(sample_count: int, *probes: Callable[[], int]) -> list[int]:
            stream = studio.sensors.sources.stream
            assert stream
            end = stream.sample_count + sample_count
            while stream.sample_count < end:
                board.pins.drive(26, stream.sample_count * 37 % 65536)
                time.sleep(0.05)
            return [probe() for probe in probes]

        for key in "12":
            measure_after(_FAST_HZ)
            page.keyboard.press(key)
        tracemalloc.start()
        before = measure_after(_HOUR_OF_READINGS // 4, get_server_bytes, get_page_bytes)
        after = measure_after(_HOUR_OF_READINGS, get_server_bytes, get_page_bytes)
        tracemalloc.stop()
    for name, first, last in zip(("server", "page"), before, after, strict=True):
        task = f"Studio: the {name}'s growth over {_HOUR_OF_READINGS:,} readings"
        yield Measurement(task, (last - first) / 1024, "KB")


@contextmanager
def _open_studio(
    browser: Browser, inputs: str = "", rate: float = 20
) -> Iterator[tuple[UnixBoard, Studio, Page]]:
    with (
        TemporaryDirectory() as directory,
        connect(board := UnixBoard()) as connection,
        Studio(connection, inputs=inputs, rate=rate, folder=directory) as studio,
        create_page(browser) as page,
    ):
        yield board, studio, load_page(page, studio.url)
