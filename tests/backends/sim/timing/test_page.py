"""The page, in a real browser."""

import os
import shutil

import numpy as np
import pytest
from support.groups import C2V, UP_DOWN, launch, matrices, squares
from support.timed_kernels import slices_named, stream, stream_arguments

import ptokit.lang as pto
from ptokit.backends.sim import Profile

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no Chromium on PATH")
MARKUP = "</script><!--<img src=x onerror=document.title=1> $data &amp;"


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        # Playwright turns the sandbox off unless asked, and Chromium has none for root.
        sandboxed = not (hasattr(os, "geteuid") and os.geteuid() == 0)
        yield driver.chromium.launch(executable_path=CHROMIUM, chromium_sandbox=sandboxed, args=["--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a profile's page, which may not log an error or ask for anything else."""
    page, complaints, requests = browser.new_page(), [], []
    page.on("pageerror", complaints.append)
    page.on("console", complaints.append)
    page.on("request", requests.append)

    def opened(report):
        page.goto(report.save(tmp_path)[1].as_uri())
        return page

    yield opened
    page.close()
    assert not complaints and len(requests) == 1


def point(page, row, cycle):
    """Where a cycle of the first row that matches is in the window."""
    return page.evaluate(
        """([name, cycle]) => {
            chart.paint();
            const row = chart.rows.find((row) => (row.placement?.name ?? data.pipes[row.pipe]) === name);
            const box = canvas.getBoundingClientRect();
            return [box.x + chart.x(cycle), box.y + row.y + row.height / 2];
        }""",
        [row, float(cycle)],
    )


def counted_calls(page, method):
    """How often one painting calls a method of the canvas."""
    return page.evaluate(
        "(method) => { let count = 0; chart.pen[method] = () => count++; chart.paint(); delete chart.pen[method];"
        " return count; }",
        method,
    )


def test_the_page_shows_lines_events_and_tiles_and_zooms(show):
    report = stream.profile(*stream_arguments(12), cores=2)
    page, exp = show(report), slices_named(report, "TEXP")[0]
    middle = (exp["start"] + exp["end"]) / 2
    assert f"{report.cycles:,}" in page.inner_text("#figures")
    page.mouse.move(*point(page, "V", middle))
    for text in ("pto.TEXP(x, x)", "exponential(x)", "set after TLOAD on MTE2", "Cost fitted"):
        assert text in page.inner_text("#tooltip")
    page.mouse.click(*point(page, "x", middle))
    assert "bytes 0 to 16,384 of Vec" in page.inner_text("#details")

    assert counted_calls(page, "stroke") == len(report.recording.arrows) // 2
    page.uncheck("#arrows")
    assert counted_calls(page, "stroke") == 0

    before = point(page, "V", middle)
    page.mouse.move(*before)
    page.mouse.wheel(0, -500)
    playwright.expect(page.locator("#range")).not_to_contain_text("Cycles 0 to")
    assert point(page, "V", middle) == pytest.approx(before, abs=5)
    page.mouse.down()
    page.mouse.move(before[0] - 50, before[1])
    page.mouse.up()
    assert point(page, "V", middle)[0] == pytest.approx(before[0] - 50, abs=5)
    page.click("#fit")
    playwright.expect(page.locator("#range")).to_have_text(f"Cycles 0 to {report.cycles:,}")

    page.select_option("#core", "all")
    page.click("#lines tr")
    names = page.evaluate("chart.rows.flatMap((row) => row.emphasised.items.map((slice) => stepOf(slice).name))")
    assert names.count(report.lines[0].work) == 12 and "TEXP" not in names


def test_a_group_shows_its_three_cores_with_arrows_between_them_and_totals(show):
    report = launch(squares, matrices(8), C2V, UP_DOWN, 2, target="a2a3", cores=2, how="profile")
    page = show(report)
    assert page.locator("#core option").all_inner_texts() == ["0", "1", "all"]
    page.select_option("#core", "1")
    assert page.evaluate("[...new Set(chart.rows.map((row) => row.core))]") == [3, 4, 5, None]
    assert counted_calls(page, "stroke") == len(report.recording.arrows) // 2
    pop = next(piece for piece in slices_named(report, "TPOP") if piece["core"] == 5)
    page.evaluate("chart.rows = chart.rows.filter((row) => row.core === 5); chart.withArrows = false")
    page.mouse.move(*point(page, "MTE2", (pop["start"] + pop["end"]) / 2))
    assert "TPOP on MTE2 of vector 1 of group 1" in page.inner_text("#tooltip")

    page.select_option("#core", "all")
    emphasised = "[...new Set(chart.rows.flatMap((row) => row.emphasised.items.map((slice) => stepOf(slice).name)))]"
    page.click("#instructions tr:has-text('TADDS')")
    assert page.evaluate(emphasised) == ["TADDS"]
    page.click("#functions td:text-is('squared in groups.py')")
    assert set(page.evaluate(emphasised)) == {"scalar work", "TMOV", "TMATMUL"}


@pytest.mark.parametrize("rounds", [12, 30])
def test_arrows_change_no_pixel_of_a_box(show, rounds):
    page = show(stream.profile(*stream_arguments(rounds), checks=False))
    changed = page.evaluate(
        """() => {
            const [plain, drawn] = [false, true].map((withArrows) => {
                chart.withArrows = withArrows;
                chart.paint();
                const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
                copy.drawImage(canvas, 0, 0);
                return copy.getImageData(0, 0, canvas.width, canvas.height).data;
            });
            const pixels = [...Array(plain.length / 4).keys()].map((at) => 4 * at);
            const changed = pixels.filter((at) => [0, 1, 2, 3].some((part) => plain[at + part] !== drawn[at + part]));
            return [changed.length, changed.filter((at) => plain[at + 3] === 255 && plain[at] !== 225).length];
        }"""
    )
    assert changed[0] > 100 and changed[1] == 0


def test_markup_in_names_and_source_stays_text(show, tmp_path):
    path, names = tmp_path / "<img src=x onerror=alert(1)>.py", {"pto": pto, "np": np}
    path.write_text(f"def fill():\n    pto.TEXPANDS(pto.Tile(np.float32, (8, 64)), 0)  # {MARKUP}\n")
    exec(compile(path.read_text(), str(path), "exec"), names)
    names["fill"].__name__ = MARKUP
    page = show(pto.kernel(names["fill"]).profile())
    page.mouse.click(*point(page, "V", 30))
    assert page.title().startswith(MARKUP) and page.inner_text("h1").startswith(MARKUP)
    assert path.name in page.inner_text("#functions")
    for part in ("#lines", "#details"):
        assert MARKUP in page.inner_text(part) and path.name in page.inner_text(part)
    assert page.locator("img").count() == 0


def test_the_work_of_painting_100_000_instructions_is_bounded_by_the_pixels(show):
    thousand = stream.profile(*stream_arguments(334), checks=False)
    page = show(Profile.of_sequence("long", [Profile.of_sequence("", [thousand] * 10)] * 10))
    assert "100,200" in page.inner_text("#figures") and not page.inner_text("#note")
    assert 1000 < counted_calls(page, "fillRect") < 20_000
    assert "Zoom in to see all the events" in page.inner_text("#range")
    page.focus("#chart")
    for _ in range(10):
        page.keyboard.press("+")
    assert counted_calls(page, "stroke") > 0
