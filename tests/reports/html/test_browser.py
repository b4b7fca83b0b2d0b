"""The pages in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from conjoin.reports.html import report
from conjoin.rules import Clause, Decision, Feature, Largest, Model, Ref, RuleSet, Threshold
from tests.support.report_samples import MARKUP, PAGE_KINDS, build_page

CHROMIUM_FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync"
)
LOWEST_CONTRAST = """() => {
  const canvas = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const light = colours => {
    for (const colour of ["#fff", ...colours]) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(v => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = node => node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
  const texts = [...document.querySelectorAll("body :not(script)")]
    .filter(node => [...node.childNodes].some(part => part.nodeType == 3 && part.data.trim()));
  return Math.min(...texts.map(node => {
    const ratio = light(behind(node)) / light([getComputedStyle(node).color]);
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as driver:
        instance = driver.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS.split())
        yield instance
        instance.close()


@pytest.fixture
def open_page(browser, tmp_path):
    """Open some HTML from a file. Afterwards, there must have been no message and no other request."""
    path, events, tabs = tmp_path / "page.html", [], []

    def open_html(html, width=1100, **options):
        path.write_text(html, encoding="utf-8")
        tabs.append(tab := browser.new_page(viewport={"width": width, "height": 700}, **options))
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda details: events.append(str(details)))
        tab.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
        tab.goto(path.as_uri())
        return tab

    yield open_html
    for tab in tabs:
        tab.close()
    assert not events


def build_threshold_model():
    """30 rules. The later one is, the fewer rows it has."""
    clauses = [Clause((Threshold("dose", "<", step),), (1.0, 0.0), counts=(200 - step, 5)) for step in range(1, 31)]
    target = Feature("outcome", "category", ("safe", "unsafe"))
    decision = Decision(target, Largest((Ref("rules"), Ref("rules", 1))))
    return report(Model((Feature("dose"),), {"rules": RuleSet(tuple(clauses))}, (decision,))).html


def get_rule_numbers(tab):
    return [int(text) for text in tab.locator(".rules tbody:visible td:first-child").all_inner_texts()]


@pytest.mark.parametrize("kind", PAGE_KINDS)
def test_page_has_no_errors_enough_contrast_and_fits_a_phone(open_page, kind):
    tab = open_page(build_page(kind).html)
    assert tab.evaluate(LOWEST_CONTRAST) >= 4.5
    for width in (1100, 700, 320):
        tab.set_viewport_size({"width": width, "height": 700})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_page_does_not_execute_markup(open_page):
    tab = open_page(build_page("markup").html)
    assert MARKUP in tab.title()
    assert MARKUP in tab.locator(".tree").first.inner_text()
    assert tab.locator("img").count() == 0


def test_rule_table_supports_keyboard_search_and_sort(open_page):
    tab = open_page(build_threshold_model())
    assert get_rule_numbers(tab) == list(range(1, 21))
    for _ in range(tab.locator("nav a").count() + 1):
        tab.keyboard.press("Tab")
    tab.keyboard.type("DOSE 28")
    assert get_rule_numbers(tab) == [28]
    assert tab.locator("output").inner_text() == "1 of 30 shown"
    for key in ("ControlOrMeta+a", "Delete", "Tab", "Tab", "Tab", "Tab", "Enter"):
        tab.keyboard.press(key)
    assert tab.locator("[aria-sort=ascending]").inner_text() == "rows"
    assert get_rule_numbers(tab) == list(range(30, 10, -1))
    for key in ("Space", "Tab", "Tab", "Enter"):
        tab.keyboard.press(key)
    assert get_rule_numbers(tab) == list(range(1, 31))


def test_wide_table_is_focusable(open_page):
    tab = open_page(build_page("sites").html, 320)
    tab.wait_for_selector(".scroll[tabindex='0']")


def test_rule_table_shows_all_rules_in_print_and_without_scripts(open_page):
    tab = open_page(build_threshold_model())
    tab.emulate_media(media="print")
    assert len(get_rule_numbers(tab)) == 30
    assert not tab.locator("input").is_visible()
    assert len(get_rule_numbers(open_page(build_threshold_model(), java_script_enabled=False))) == 30


def test_report_renders_in_a_notebook_iframe(open_page):
    tab = open_page(f'<link rel="icon" href="data:,">{build_page("tree")._repr_html_()}')
    frame = tab.frame_locator("iframe")
    assert frame.locator("h1").inner_text() == "Predicting heart disease"
    frame.locator("input").fill("no such words")
    assert frame.locator("output").inner_text().startswith("0 of")
    frame.locator("nav a").last.click()
    assert frame.locator("h1").inner_text() == "Predicting heart disease"
