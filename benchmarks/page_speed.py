"""The local page in Chromium: how long a user waits. It needs the `browser` extra."""

import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from playwright.sync_api import Locator, Page, sync_playwright

from benchmarks.scoreboard import Scoreboard, run_parts
from benchmarks.waiting import monthly_logs
from browser_tests import steps
from browser_tests.programs import PATIENCE_MS, Server, chromium

Step = Callable[[Page], None]
_CHANGES = 5
# Long enough to read the review's first lines. The fit is loaded meanwhile.
_READING_SECONDS = 10
# From the change of a field to the frame after the new answer is drawn.
_SECONDS_TO_ANSWER = """(field, value) => new Promise((resolve) => {
  const [answer, began] = [document.querySelector("#answer"), performance.now()];
  const end = () => resolve((performance.now() - began) / 1000);
  const seen = () => answer.ariaBusy === "false" && requestAnimationFrame(() => setTimeout(end));
  new MutationObserver(seen).observe(answer, { attributeFilter: ["aria-busy"] });
  if (field.type === "checkbox") return field.click();
  field.value = value;
  field.dispatchEvent(new Event("input", { bubbles: true }));
})"""


@contextmanager
def _first_screen() -> Iterator[Page]:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        server = Server(folder)
        try:
            page = chromium(playwright).new_page()
            page.set_default_timeout(PATIENCE_MS)
            page.goto(server.address)
            yield page
        finally:
            server.kill()


def _workbook(page: Page) -> None:
    file = steps.TUTORIAL / "september.xlsx"
    steps.drop(page.locator("form.main"), file.name, file.read_bytes())


def _changes(page: Page) -> dict[str, list[tuple[Locator, float]]]:
    """Each value is new, so that no answer comes from memory."""
    boxes, counted = page.get_by_role("checkbox").all(), range(1, _CHANGES + 1)
    # The last two of `supervision` exclude each other.
    found = {"a programme": [(box, 0.0) for box in boxes[: _CHANGES - 1]]}
    if (hours := page.locator("#hours")).count():
        planned = int(re.sub(r"\D", "", hours.get_attribute("placeholder") or ""))
        found["the hours"] = [(hours, planned * (10 + n) // 10) for n in counted]
    if (target := page.locator("#target")).count():
        found["the target"] = [(target, 2 + n / 10) for n in counted]
    if (budget := page.locator("#budget")).count():
        found["the budget"] = [(budget, 5000 * n - 1) for n in counted]
    return found


def _what_ifs(
    name: str,
    choose: Step,
    plan: Step | None,
    board: Scoreboard,
) -> None:
    with _first_screen() as page:
        choose(page)
        steps.press(page, "go on to the plan")
        if plan:
            plan(page)
        steps.press(page, "Save and run")
        steps.results(page)
        time.sleep(_READING_SECONDS)
        steps.press(page, "Try things")
        steps.answered(page)
        for what, changes in _changes(page).items():
            seconds = []
            for field, value in changes:
                seconds.append(field.evaluate(_SECONDS_TO_ANSWER, value))
                assert page.locator("#figures").count(), page.locator("#answer").inner_text()
            detail = f"slowest {max(seconds):.2f} s"
            board.at_most(f"{name}, {what}, median in s", statistics.median(seconds), 0.3, detail)


def one_more_month(board: Scoreboard) -> None:
    """From the drop of a site's longer log to its review, after a first review."""
    with _first_screen() as page, monthly_logs() as (_, (first, *later)):
        home, seconds = page.url, []
        steps.drop(page.locator("form.main"), "log.csv", first.read_bytes())
        steps.press(page, "go on to the plan")
        steps.press(page, "Save and run")
        steps.results(page)
        for log in later:
            time.sleep(_READING_SECONDS)
            page.goto(home)
            began = time.perf_counter()
            steps.drop(page.locator("#yours + ul form.drop"), "log.csv", log.read_bytes())
            steps.results(page)
            seconds.append(time.perf_counter() - began)
    board.at_most("one more month, median in s", statistics.median(seconds), 3)


def during_a_run(board: Scoreboard) -> None:
    with _first_screen() as page:
        home = page.url
        _workbook(page)
        steps.press(page, "go on to the plan")
        steps.press(page, "Save and run")
        page.wait_for_function("() => document.querySelector('progress').position > 0")
        seconds = []
        for address in [home, page.url.replace("/review", "/data")] * _CHANGES:
            began = time.perf_counter()
            assert page.request.get(address).ok
            seconds.append(time.perf_counter() - began)
        board.at_most("another screen during a run, slowest in s", max(seconds), 1)
        began = time.perf_counter()
        steps.press(page, "Cancel the run")
        board.at_most("a cancel, in s", time.perf_counter() - began, 2)
        assert "was cancelled" in page.locator("main").inner_text()


def _example(title: str) -> Step:
    return partial(steps.press, words=title)


if __name__ == "__main__":
    studies = {
        "site": (_example("roofing"), None),
        # These two have eight sites, with three programmes and with all.
        "tutorial": (_workbook, steps.plan_the_tutorial),
        "catalogue": (_workbook, None),
        "inspections": (_example("simulated inspections"), None),
        "temeke": (_example("Temeke"), None),
    }
    parts = {name: partial(_what_ifs, name, *each) for name, each in studies.items()}
    run_parts({**parts, "one_more_month": one_more_month, "during_a_run": during_a_run})
