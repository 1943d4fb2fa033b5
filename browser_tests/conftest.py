"""The page in a real browser. `make test-browser` runs these."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from browser_tests.programs import PATIENCE_MS, Server, chromium

os.environ.setdefault("CALIBRATE_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "kept"))
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    server = Server(tmp_path_factory.mktemp("studies"), HOME=str(home))
    yield server
    assert "Traceback" not in server.kill()
    assert not [path for path in home.rglob("*") if path.is_file()]


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield chromium(playwright)


@pytest.fixture
def page(browser, server):
    """The first screen. A script's error, or a request to anywhere else, fails the test."""
    faults = []
    context = browser.new_context(viewport={"width": 1200, "height": 850})
    context.set_default_timeout(PATIENCE_MS)

    def note_stranger(request):
        if not request.url.startswith((f"http://127.0.0.1:{server.port}/", "data:")):
            faults.append(request.url)

    context.on("request", note_stranger)
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
    page = context.new_page()
    page.goto(server.address)
    yield page
    context.close()
    assert not faults
