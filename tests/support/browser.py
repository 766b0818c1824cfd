"""Debian's Chromium, headless, allowed to reach loopback only."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.peers import LOOPBACK

FLAGS = [
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}",
    "--no-proxy-server",
    "--enable-unsafe-swiftshader",  # WebGL without a GPU
]


@contextmanager
def chromium(**options):
    """Yields a page."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        try:
            size = {"width": 1400, "height": 900}
            yield browser.new_context(viewport=size, service_workers="block", **options).new_page()
        finally:
            browser.close()
