# ruff: noqa: F811
"""The studio end to end: its server, its worker thread and its pages in a browser."""

import http.client
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from unittest.mock import Mock

import numpy as np
import pytest

from pinceptron import Model, connect, read_table
from pinceptron.boards.unix.board import find_micropython
from pinceptron.errors import InputError
from pinceptron.figures.scores import compute_scores
from pinceptron.studio import Studio
from pinceptron.studio.playground import Playground
from pinceptron.studio.storage import Storage
from support.browser_fixtures import (  # noqa: F401
    MARKUP_NAMES,
    browser,
    expect,
    find_accessibility_violations,
    get_source_column,
    page,
)
from support.mqtt_broker import PASSWORD, Broker
from support.paths import ROOT
from support.sensor_mocks import attach_motion_sensor
from support.studio_fixtures import output_directory, removable_board, wait_until  # noqa: F401
from tools.browser import click_buttons, get_page_coordinates, load_page


@pytest.fixture
def studio(unix_board, output_directory):
    with Studio(connect(unix_board), folder=output_directory) as instance:
        yield instance


def expect_text(page, slot, text):
    expect(page.locator(f"#{slot} .bk-clearfix")).to_contain_text(text)


def submit_text(page, selector, text):
    page.locator(f"{selector} input").fill(text)
    page.keyboard.press("Enter")


def wait_for_examples(studio, class_index, count=3):
    """Wait until the class at `class_index` has `count` more examples."""
    expected = studio.sensors.project.example_counts[class_index] + count
    wait_until(lambda: studio.sensors.project.example_counts[class_index] >= expected)


def wait_for_release(studio):
    """Wait until the studio has received every button release, and the board has trained."""
    presses = studio.sensors.presses
    wait_until(lambda: all(item.is_released and item.is_finished for item in presses.recent))
    studio.worker.submit_job((is_idle := threading.Event()).set)
    assert is_idle.wait(120)


def get_last_reading(studio):
    stream = studio.sensors.sources.stream
    return stream.history[-1, 0] if stream and len(stream.history) else -1


def drive_input(board, studio, level):
    """Drive pin 26 of `board` to `level`, and wait until the studio has sampled it."""
    board.pins.drive(26, level)
    wait_until(lambda: get_last_reading(studio) == level)


def test_xor_fails_with_a_perceptron_and_converges_with_an_mlp(studio, page, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("pinceptron.studio.playground.MAX_RUN_EPOCHS", 10)
        click_buttons(load_page(page, studio.url), "XOR", "Run")
        expect_text(page, "status", "still wrong after 10 epochs")
    assert get_source_column(page, "errors", "x")
    expect(page.get_by_role("button", name="Run")).to_be_focused()
    click_buttons(page, "Hidden layer", "Run")
    expect_text(page, "status", "4 of 4 right")
    playground = studio.playground
    wait_until(lambda: not (playground.state.epoch_limit or get_source_column(page, "errors", "x")))
    assert len(get_source_column(page, "regions", "xs")) == 2


def test_playground_steps_adds_points_undoes_and_saves(studio, page, output_directory):
    click_buttons(load_page(page, studio.url), "AND", "0.5", "Step")
    # With zero weights the sum is 0, so (0, 0) predicts 1, and the bias changes by the full rate.
    expected = re.compile("else 0\\s*→ 1.*target 0.*new weight\\s*\u22120.500", re.S)
    expect_text(page, "weight_update", expected)
    expect(page.locator(".network circle title")).to_have_text("bias \u22120.5")

    click_buttons(page, "Blank", "▲ B")
    expect_text(page, "status", "Click to place points")
    page.mouse.click(*get_page_coordinates(page, 2, -1), delay=600)
    expect_text(page, "status", "1 of 1 right")
    click_buttons(page, "● A")
    page.get_by_label("x", exact=True).fill("-2")
    page.get_by_label("y", exact=True).fill("1")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect_text(page, "status", "2 of 2 right")
    page.mouse.click(*get_page_coordinates(page, -2, 1))
    expect_text(page, "status", "3 of 3 right")
    click_buttons(page, "Undo")
    expect_text(page, "status", "2 of 2 right")

    click_buttons(page, "Save CSV", "Save model")
    expect_text(page, "notification", "studio.model")
    table = read_table(output_directory / "examples.csv")
    assert table.rows.round(1).tolist() == [[2, -1], [-2, 1]]
    assert Model.load(output_directory / "studio.model").predict(table.rows).tolist() == ["B", "A"]
    click_buttons(page, "Blank")
    expect_text(page, "status", "Click to place points")


def test_back_navigation_gets_a_new_session_token(studio, page):
    token_script = 'document.body.innerHTML.match(/"token":"(.+?)"/)[1]'
    first_token = load_page(page, studio.url + "playground").evaluate(token_script)
    page.goto("data:text/html,elsewhere")
    page.go_back()
    click_buttons(page, "Blank")
    expect_text(page, "status", "Click to place points")
    assert page.evaluate(token_script) != first_token


def test_weight_update_table_is_consistent_and_fits_each_viewport(studio, page):
    click_buttons(load_page(page, studio.url), "Iris", "Logistic", "0.001", "Step", "Step")
    wait_until(lambda: studio.playground.state.step_count == 2)
    expect_text(page, "status", f"{studio.playground.state.error_mask.sum()} of 150")
    expect_text(page, "weight_update", "scaled inputs")
    rows = [row.split("\t")[1:] for row in page.locator(".update-table tr").all_inner_texts()[2:]]
    for column in zip(*rows, strict=True):
        before, change, after = (float(cell.replace("\u2212", "-")) for cell in column)
        assert change and before + change == pytest.approx(after)
    expect_text(page, "weights", "".join(rows[-1]))
    for width, height in ((1366, 635), (1024, 768), (390, 844)):
        page.set_viewport_size({"width": width, "height": height})
        page.mouse.wheel(0, -2000)
        for selector in ("#step", "#status", ".update-table tr:last-child td:last-child"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
    assert not find_accessibility_violations(page)


def test_controls_are_reachable_and_do_not_move(studio, page):
    def get_undo_position():
        return page.locator("#undo").bounding_box()

    page.set_viewport_size({"width": 1024, "height": 768})
    click_buttons(load_page(page, studio.url), "Iris", "Hidden layer")
    expect(page.get_by_role("button", pressed=True)).to_have_text(
        ["Iris", "● setosa", "Hidden layer", "0.1"]
    )
    position = get_undo_position()
    click_buttons(page, "Step")
    expect_text(page, "weight_update", "framed point")
    assert get_undo_position() == position and get_source_column(page, "confidence_bands", "xs")
    expect(page.locator(".network line")).to_have_count(2 * 6 + 6 * 3)
    page.get_by_label("x", exact=True).fill("")
    page.keyboard.press("Tab")
    expect(page.get_by_label("y", exact=True)).to_have_css("outline-width", "3px")
    page.set_viewport_size({"width": 683, "height": 325})  # a laptop at 200%
    click_buttons(page, "Place")
    expect_text(page, "notification", "both x and y")

    click_buttons(load_page(page, studio.url + "sensors"), "Add class")
    # Playwright refuses to click a button that another element covers.
    for width, height in (1366, 650), (390, 720):
        page.set_viewport_size({"width": width, "height": height})
        click_buttons(page, "Hold 1")
        expect_text(page, "notification", "Choose a sensor")
        for name in "Add class", "Undo", "Start over", "Hold 3":
            page.get_by_role("button", name=name).click(trial=True)
        click_buttons(page, "Dismiss")
        expect(page.locator("#footer")).to_be_hidden()


def test_word_is_played_back_and_closing_logs_nothing(unix_board, page, output_directory, caplog):
    path = ROOT / "tests/data/projects/1/words.studio"
    with Studio(connect(unix_board), folder=output_directory, resume=path) as studio:
        load_page(page, studio.url).get_by_label("Enlarge example 1").click()
        duration_s = len(studio.sensors.project.batches[0].rows) / 8000
        expect(page.locator("audio")).to_have_js_property("duration", duration_s)
        click_buttons(page, "Close", "Add sounds to ignore")
        expect(page.get_by_label("Name of class 4")).to_have_value("unknown")
        caplog.clear()
    assert not caplog.records


def test_plots_and_steps_show_the_boards_saturated_values(unix_connection):
    playground = Playground(unix_connection)
    playground.load_dataset("Iris")
    playground.reset_model(model_type="mlp", learning_rate=0.5)
    points, model = playground.state.points, playground.state.model
    model.weights = np.random.default_rng(0).integers(-20 << 24, 20 << 24, len(model.weights))
    expected = model.predict_raw(points.rows)
    assert (compute_scores(model, points.rows).argmax(axis=1) == expected).all()
    playground.train_step()
    update = playground.state.last_step[1]
    assert update.inputs.max() == 2047 / 256 and update.limits["an input"] == 8
    assert update.weighted_sum == pytest.approx(update.inputs @ update.before, abs=0.02)


def test_playground_is_restored_with_the_users_points(unix_connection, output_directory):
    playground = Playground(unix_connection, None, Storage(output_directory).autosave_playground)
    playground.add_class()
    playground.add_point(1, 1, 2)
    playground.load_dataset("XOR")
    playground.train_step()
    restored = Playground(unix_connection, Storage(output_directory).load_playground())
    for instance in playground, restored:
        instance.train_step()
    assert restored.state.model.checksum == playground.state.model.checksum
    restored.load_dataset("My points")
    assert restored.state.points.rows[-1].tolist() == [1, 1]

    playground.add_point(0.5, 0.5, 0)  # edits XOR, which must not replace the earlier points
    restored = Playground(unix_connection, Storage(output_directory).load_playground())
    for expected in [1, 1], [0.5, 0.5]:
        restored.load_dataset("Earlier points")
        assert restored.state.points.rows[-1].tolist() == expected
    (path := output_directory / "autosave.playground").write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        Storage(output_directory).load_playground()


def test_undoing_a_learning_rate_keeps_an_added_class_and_point(unix_connection):
    playground = Playground(unix_connection)
    playground.load_dataset("Blank")
    playground.add_class()
    playground.add_point(1, 1, 2)
    playground.set_learning_rate(0.5)
    playground.undo()
    state = playground.state
    assert state.learning_rate == 0.1 and state.model.predict(state.points.rows).tolist() == ["C"]
    playground.redo()
    assert playground.state.learning_rate == 0.5


@pytest.mark.parametrize(
    ("dataset", "model_type"),
    [("AND", "perceptron"), ("OR", "adaline"), ("Two clouds", "perceptron"), ("Iris", "logistic")],
)
def test_run_converges_on_each_dataset(unix_connection, dataset, model_type):
    playground = Playground(unix_connection)
    playground.load_dataset(dataset)
    playground.reset_model(model_type=model_type)
    playground.start_run()
    max_epochs, max_error_rate = (10, 0.1) if dataset == "Iris" else (200, 0)
    while len(playground.state.error_rates) < max_epochs and playground.poll():
        pass
    assert min(playground.state.error_rates) <= max_error_rate


def test_adc_samples_train_a_model_on_the_pico(pico, output_directory):
    options = {"inputs": "adc26,adc27", "classes": "dark,light", "folder": output_directory}
    with Studio(connect(pico), **options) as studio:
        session = studio.sensors
        for index, level in enumerate((500, 3500)):
            pico.mcu.adc.channel_values[:2] = level, 4095 - level
            wait_until(lambda level=level: get_last_reading(studio) // 16 == level)
            session.report_button(index, index)
            session.report_button(None, index)
            wait_until(lambda index=index: session.project.example_counts[index])
        wait_until(lambda: session.project.model, timeout_s=300)
    rows = [[16 * level, 16 * (4095 - level)] for level in (900, 3000)]
    assert session.project.model.predict(rows).tolist() == ["dark", "light"]
    assert read_table(studio.backup_path).classes == ("dark", "light")


def test_sensors_page_renames_records_undoes_and_deploys(unix_board, page, output_directory):
    (unix_board.storage / "main.py").write_text("# mine")
    with Studio(connect(unix_board), folder=output_directory) as studio:
        load_page(page, studio.url + "sensors")
        submit_text(page, "#inputs", "adc2")
        expect_text(page, "notification", "adc2")
        submit_text(page, "#inputs", "adc26")
        drive_input(unix_board, studio, 10_000)
        page.get_by_label("Name of class 1").fill("day")  # without Enter
        page.get_by_role("button", name="Hold 1").hover()
        page.mouse.down()
        wait_for_examples(studio, 0, 10)
        page.mouse.up()
        wait_for_release(studio)
        drive_input(unix_board, studio, 50_800)
        page.get_by_role("button", name="Hold 2").focus()
        page.keyboard.down("Space")
        page.keyboard.press("Shift")
        wait_for_examples(studio, 1, 10)
        page.keyboard.up("Space")
        wait_for_release(studio)
        project = studio.sensors.project
        assert [batch.label for batch in project.batches] == ["day", "second"]
        expect_text(page, "prediction", re.compile(r"[6-9]\d% confident"))
        assert get_source_column(page, "traces", "text") == ["50800"]
        assert len(get_source_column(page, "regions", "xs")) == 2

        click_buttons(page, "Start over")
        expect_text(page, "prediction", "Teach two classes")
        click_buttons(page, "Undo")
        wait_until(lambda: studio.sensors.project is project)

        submit_text(page, ".name-0", "second")
        expect_text(page, "notification", "is taken")
        expect(page.locator(".name-0 input")).to_have_value("day")
        submit_text(page, ".name-0", "=1+1")
        for name in MARKUP_NAMES:
            submit_text(page, ".name-1", name)
            expect(page.locator(".prediction")).to_contain_text(name)
        click_buttons(page, "Save CSV")
        expect_text(page, "notification", "examples.csv")
        csv_path = output_directory / "examples.csv"
        assert ",=" not in csv_path.read_text()
        assert set(read_table(csv_path).classes) == {"=1+1", MARKUP_NAMES[-1]}

        submit_text(page, "#outputs", "15")
        click_buttons(page, "Deploy")
        expect_text(page, "notification", "To agree")
        assert (unix_board.storage / "main.py").read_text() == "# mine"
        click_buttons(page, "Replace my main.py")
        click_buttons(page, "Dismiss")
        expect_text(page, "deployment", f"pin15 is high for {MARKUP_NAMES[-1]!r}")
        drive_input(unix_board, studio, 5000)
    expect(page.get_by_role("alert")).to_contain_text("has stopped")
    expect(page.locator("#board")).to_be_hidden()
    unix_board.power_cycle()
    wait_until(lambda: unix_board.pins.get_output(15) == 0)
    unix_board.pins.drive(26, 55_000)
    wait_until(lambda: unix_board.pins.get_output(15))


def test_named_sensor_is_deployed_with_mqtt(unix_board, page, output_directory, tmp_path):
    attach_motion_sensor(unix_board.storage, "mpu6050", "(time_ms % 1000, 0, 1000, 0, 0, 0)")
    broker = Broker(tmp_path)
    with ExitStack() as stack:
        stack.callback(broker.stop)
        studio = stack.enter_context(Studio(connect(unix_board), folder=output_directory))
        load_page(page, studio.url + "sensors").get_by_label("Sensor", exact=True).select_option(
            label="ADXL345"
        )
        expect_text(page, "notification", "adxl345 does not respond")
        page.get_by_label("Sensor", exact=True).select_option(label="MPU-6050")
        submit_text(page, "#sensor_options", "range=4")
        wait_until(lambda: studio.sensors.project.sensors == ("mpu6050:range=4",))
        for index in 0, 1:
            click_buttons(page, f"Hold {index + 1}")
            wait_until(lambda index=index: studio.sensors.project.example_counts[index])
        page.get_by_text("Report to Home Assistant").click()
        for slot, text in {"wifi": "home", "broker": broker.url, "password": PASSWORD}.items():
            submit_text(page, f"#{slot}", text)
        click_buttons(page, "Deploy")
        expect_text(page, "notification", "device name")
        submit_text(page, "#device_name", "washer")
        click_buttons(page, "Deploy")
        expect_text(page, "deployment", "reports to the broker as 'washer'")
    stored = Storage(output_directory).load_latest()
    assert (stored.sensors, stored.channels) == (("mpu6050:range=4",), ("ax", "ay", "az"))
    assert not any(PASSWORD.encode() in path.read_bytes() for path in output_directory.iterdir())


def test_displayed_examples_are_saved_while_disconnected(removable_board, page, output_directory):
    board = removable_board
    board.reconnect_timeout_s = 120
    with Studio(connect(board), inputs="adc26", folder=output_directory) as studio:
        drive_input(board, studio, 10_000)
        load_page(page, studio.url).keyboard.down("1")
        wait_for_examples(studio, 0)
        page.keyboard.up("1")
        wait_for_release(studio)
        drive_input(board, studio, 50_000)
        page.keyboard.down("2")
        wait_for_examples(studio, 1)
        board.connected.clear()
        expect_text(page, "notification", "Is its cable out?")
        page.keyboard.up("2")
        counts = studio.sensors.project.example_counts
        assert len(read_table(output_directory / "autosave.csv").rows) == sum(counts)
        click_buttons(page, "Undo")
        expect_text(page, "notification", "nothing was changed")
        click_buttons(page, "Save CSV")
        expect_text(page, "notification", f"Saved {sum(counts)} examples")

        board.pins.drive(26, 12_000)
        board.connected.set()
        expect(page.locator(".prediction")).to_contain_text("first")
        assert studio.sensors.project.example_counts[0] == counts[0]
        assert studio.sensors.project.example_counts[1] >= counts[1]


def test_simulated_gestures_and_uploads_need_no_hardware(studio, page, tmp_path):
    session = studio.sensors
    session.poll = Mock(wraps=session.poll)
    session.sources.clock = lambda: 0.7 * session.poll.call_count  # fast under any CPU load
    click_buttons(load_page(page, studio.url + "sensors"), "Gestures")
    expect_text(page, "simulate", "shake")
    click_buttons(page, *["Hold 1"] * 5, "Hold 2", "Hold 2")
    expect(page.get_by_text("2 of 5 examples")).to_be_visible()
    expect(page.locator(".placeholder")).to_have_count(3)
    expect_text(page, "prediction", "Teach two classes, with 5 examples of each")
    click_buttons(page, *["Hold 2"] * 3)
    expect_text(page, "prediction", re.compile(r"lift\s+\d+% confident"))
    page.locator("#simulate").get_by_role("button", name="shake").click()
    expect(page.locator(".prediction")).to_contain_text("unknown")
    page.locator("#simulate").get_by_role("button", name="shake").click()
    expect_text(page, "prediction", "number 12")
    page.set_viewport_size({"width": 390, "height": 844})
    assert not find_accessibility_violations(page)
    click_buttons(page, "Enlarge example 1 of circle")
    expect(page.get_by_role("dialog").get_by_role("img")).to_have_count(3)
    click_buttons(page, "Close", "Delete example 1 of circle")
    expect(page.locator(".batches img")).to_have_count(9)
    click_buttons(page, "Save model")
    expect_text(page, "notification", "lacks the class 'circle'")

    (path := tmp_path / "mine.csv").write_text("ax,label\n")
    click_buttons(page, "Readings")
    page.get_by_label("Open a CSV or a model").set_input_files(path)
    expect_text(page, "notification", re.compile(r"^\s*mine.csv"))
    path.write_text("lux,label\n1,dark\n900,lit\n400,dim\n")
    page.get_by_label("Open a CSV or a model").set_input_files(path)
    expect_text(page, "prediction", "Name a pin for each of: lux")
    page.locator(".remove-0 button").hover()
    for click_count in 1, 2:  # a double click, with the next class in place before the second
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        expect(page.locator(".name-0 input")).to_have_value("dim")
    page.get_by_role("button", name="Open Gestures from the simulated sensor").click()
    expect(page.locator(".batches img")).to_have_count(9)
    assert session.project.find_inactive_set(is_empty=False).classes == ("dim", "lit")


def test_run_resumes_after_a_reconnect(removable_board, output_directory, monkeypatch):
    monkeypatch.setattr("pinceptron.studio.playground.MAX_RUN_EPOCHS", 30)
    with Studio(connect(removable_board), folder=output_directory) as studio:
        worker, playground = studio.worker, studio.playground
        worker.submit_job(lambda: playground.load_dataset("XOR"))
        worker.submit_job(playground.start_run)
        wait_until(lambda: playground.state.error_rates)
        removable_board.connected.clear()
        wait_until(
            lambda: worker.connection.reconnect_count > 1
        )  # so one reconnect attempt has failed
        assert worker.is_disconnected
        removable_board.connected.set()
        wait_until(lambda: playground.state.has_failed and not worker.is_disconnected)


def test_closing_during_a_run_saves_its_progress(unix_board, output_directory):
    with Studio(connect(unix_board), folder=output_directory) as studio:
        studio.worker.submit_job(lambda: studio.playground.load_dataset("XOR"))
        studio.worker.submit_job(studio.playground.start_run)
        wait_until(lambda: studio.playground.state.error_rates)
    assert Storage(output_directory).load_playground().error_rates


def test_server_rejects_foreign_hosts_and_origins(studio):
    def send_request(path, **headers):
        client = http.client.HTTPConnection("127.0.0.1", studio.port, timeout=30)
        client.request("GET", path, headers={k.replace("_", "-"): v for k, v in headers.items()})
        with client.getresponse() as response:
            client.close()
            return response

    own_origin, port = studio.url.rstrip("/"), studio.port
    key = "MDEyMzQ1Njc4OWFiY2RlZg=="
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade"}
    upgrade |= {"Sec-WebSocket-Key": key, "Sec-WebSocket-Version": "13"}
    assert studio._socket.getsockname()[0] == "127.0.0.1"
    assert "frame-ancestors 'none'" in send_request("/sensors").getheader("Content-Security-Policy")
    assert send_request("/", Host=f"localhost:{port}").status == 302
    assert send_request("/sensors/ws", Origin=own_origin, **upgrade).status == 101
    for path in ("/", "/sensors", "/sensors/autoload.js", "/static/js/bokeh.min.js"):
        assert send_request(path, Host=f"other.example:{port}").status == 403
        assert (
            send_request(path, Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="script").status == 403
        )
    for origin in ("http://other.example", f"http://127.0.0.1:{port + 1}", "null"):
        assert send_request("/sensors/ws", Origin=origin, **upgrade).status == 403


def test_busy_port_and_missing_directory_are_rejected(studio, output_directory):
    for options, message in (
        ({"port": studio.port}, "--port"),
        ({"folder": output_directory / "missing"}, "--folder"),
    ):
        with pytest.raises(InputError, match=message):
            Studio(studio.worker.connection, **options)


def test_command_serves_until_sigint(unix_storage, tmp_path):
    shutil.copytree(unix_storage, tmp_path / "boards/unix")
    (tmp_path / "room.csv").write_text("lux,label\n1,dark\n900,lit\n")
    options = "--board unix --no-browser --resume room.csv --replay room.csv"
    path = os.pathsep.join([os.path.dirname(find_micropython()), os.environ["PATH"]])
    with subprocess.Popen(
        [sys.executable, "-m", "pinceptron", "studio", *options.split()],
        cwd=tmp_path,
        env=os.environ | {"PINCEPTRON_CACHE": str(tmp_path), "PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            host = re.search(r"http://(\S+)/", process.stdout.readline())[1]
            client = http.client.HTTPConnection(host, timeout=30)
            client.request("GET", "/")
            assert client.getresponse().getheader("Location") == "/sensors"
            client.close()
        finally:
            process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate(timeout=60)
    assert process.returncode == 0 and "Traceback" not in stderr
    assert f"is in {tmp_path / 'autosave.csv'}" in stdout
