"""Starts `tutelage teach`, and opens its page in headless Chromium."""

import os
import re
import select
import shutil
import signal
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright
from support import TUTELAGE

TO_PREPARE = 240_000  # milliseconds, since kernels may have to be compiled
expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    path = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    assert path, "these tests need Chromium on the PATH, or its path in CHROMIUM"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@contextmanager
def teaching(folder, *arguments):
    """Yields the process, whose `address` is the one that it printed."""
    command = [*TUTELAGE, "teach", *map(str, arguments), "--no-browser", "--out", "out"]
    with subprocess.Popen(
        command,
        cwd=folder,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # even in a background job
    ) as process:
        try:
            assert select.select([process.stdout], [], [], 120)[0], "it printed no address"
            process.address = re.search(r"http://\S+", process.stdout.readline())[0]
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(30)
            finally:
                process.kill()


def open_page(browser, process, phase="ready", **options):
    page = browser.new_page(**{"viewport": {"width": 1150, "height": 720}} | options)
    page.problems = []
    page.on("pageerror", lambda error: page.problems.append(error))
    page.on("console", lambda said: said.type == "error" and page.problems.append(said.text))
    page.goto(process.address)
    wait_for(page, phase)
    return page


def wait_for(page, phase):
    expect(page.locator(f"#{phase}")).to_be_visible(timeout=TO_PREPARE)


def start_paused(page, participant=""):
    """By keyboard alone."""
    page.keyboard.type(participant)
    page.keyboard.press("Enter")
    wait_for(page, "teaching")
    page.keyboard.press("Space")
    wait_until_paused(page)


def wait_until_paused(page):
    expect(page.get_by_text("Paused", exact=True)).to_be_visible()


def place_on(page):
    episode, step = re.findall(r"\d+", page.text_content("#place"))
    return int(episode) - 1, int(step)


def contradict(page):
    """While paused, advise an action that the student does not intend. Returns its place."""
    place, left = place_on(page), page.text_content("#left")
    button = page.locator('#actions button:not(.intended):not([aria-disabled="true"])').last
    button.click()
    expect(page.locator("#left")).not_to_have_text(left)
    return place
