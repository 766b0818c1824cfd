"""Debian's Chromium, headless, allowed to reach loopback only."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support.peers import LOOPBACK

FLAGS = [
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}",
    "--no-proxy-server",
    "--enable-unsafe-swiftshader",  # WebGL without a GPU
]
DESKTOP = {"width": 1400, "height": 900}
PHONE = {"width": 390, "height": 800}


@contextmanager
def chromium(**options):
    """Yields a page. An error in a script fails the test."""
    expect.set_options(timeout=60_000)
    errors = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        try:
            context = browser.new_context(viewport=DESKTOP, service_workers="block", **options)
            context.set_default_timeout(60_000)
            page = context.new_page()
            page.on("pageerror", lambda error: errors.append(error))
            yield page
        finally:
            browser.close()
    assert errors == []


def sign_in(page, url, name, password):
    """Open a page of the console by way of the sign-in page."""
    page.goto(url)
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def check_layout(page, name):
    """The page must fit a phone and a desktop. CEMNODE_SCREENSHOTS names a folder for pictures."""
    page.wait_for_load_state()
    for size in (PHONE, DESKTOP):
        page.set_viewport_size(size)
        if folder := os.environ.get("CEMNODE_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{size['width']}.png"), full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], name
