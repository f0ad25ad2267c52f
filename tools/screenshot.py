"""Writes the README's screenshot of the studio: python -m tools.screenshot"""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from pinceptron.boards.unix.board import UnixBoard
from pinceptron.session import connect
from pinceptron.studio import Studio

from .browser import click_buttons, create_page, launch_chromium, load_page

SCREENSHOT_PATH = Path(__file__).parent.parent / "docs/studio.png"


def main() -> None:
    with (
        TemporaryDirectory() as directory,
        connect(UnixBoard()) as connection,
        Studio(connection, folder=directory) as studio,
        launch_chromium() as browser,
    ):
        page = load_page(create_page(browser), studio.url)
        click_buttons(page, "XOR", "Hidden layer", "Run")
        page.get_by_text(re.compile(r"After \d+ epochs")).wait_for()
        click_buttons(page, "Step", "Step")
        page.get_by_text("(0, 1)").wait_for()
        page.mouse.click(5, 5)  # takes the focus off the button
        page.wait_for_timeout(1000)
        page.screenshot(path=SCREENSHOT_PATH)


if __name__ == "__main__":
    main()
