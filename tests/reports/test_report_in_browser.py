import re

import pypdfium2
import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

import xilrl
from tests.browser import CHROMIUM, DRIVER, chromium, printed, requests, resize, visit
from tests.made_up_runs import made_up_run
from tests.reports import odd_plant
from tests.samples import slider_config
from xilrl import Lane, PlantView
from xilrl.runs.view import view_files

pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver")

LAST_COLUMN = (0.9111, 0.9222)
MISFITS = """
const outside = (inner, outer) => {
  const [a, b] = [inner, outer].map(element => element.getBoundingClientRect());
  return a.width && (a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1);
};
return [...document.querySelectorAll("h1, h3, p, button, table, td, .plot, .main-svg, .main-svg text")]
  .filter(e => outside(e, e.parentElement.closest(".plot, .panel, .card, body"))
    || (e.matches("h1, h3, td") && e.scrollWidth > e.clientWidth))
  .map(e => e.textContent);
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def wide_page(tmp_path_factory):
    """Long names, long titles, and a table of more columns than any paper holds."""
    folder = tmp_path_factory.mktemp("wide")
    keys = ["algorithm.value_coeff", "algorithm.entropy_coeff", "validation.tolerance", "algorithm.gae_lambda"]
    runs = [
        made_up_run(folder / f"{'a_very_long_name_' * 2}{n}", slider_config(folder), dict.fromkeys(keys, value))
        for n, value in enumerate(LAST_COLUMN)
    ]
    lanes = [Lane(signal="position", label=f"Lane {n} {'with a long title ' * 6}") for n in range(7)]
    for name, content in view_files(PlantView(lanes=lanes)).items():
        for run in runs:
            (run / name).write_bytes(content)
    return xilrl.report(runs)


def open_every_tab(browser):
    browser.execute_script("document.querySelectorAll('[role=tab]').forEach(tab => tab.click())")
    assert not browser.find_elements("css selector", ".plot:not(:has(.main-svg))")


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )


def axes(browser, figure, axis):
    script = "return [...arguments[0].querySelectorAll('.plot')].map(plot => plot.layout[arguments[1]].range)"
    return browser.execute_script(script, figure, axis)


@pytest.mark.long
def test_a_long_run_is_small_and_silent_and_its_plots_zoom_and_hover_together(browser, tmp_path):
    page = xilrl.report(made_up_run(tmp_path / "run", "egr", cycles=2000))
    assert page.stat().st_size < 10e6
    resize(browser, 1280)
    visit(browser, page)
    [figure] = browser.find_elements("xpath", "//section[h2='Validation drive']/figure")
    first, second, *_ = figure.find_elements("css selector", ".nsewdrag")
    whole = [axes(browser, figure, axis) for axis in ("xaxis", "yaxis")]
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", first)
    mouse, wait = ActionChains(browser, duration=0), WebDriverWait(browser, 20, 0.05)
    mouse.click_and_hold(first).move_by_offset(50, 20).move_by_offset(50, 20).release().perform()
    wait.until(lambda _: all(850 < start_s < end_s < 1150 for start_s, end_s in axes(browser, figure, "xaxis")))
    assert axes(browser, figure, "yaxis")[0] != whole[1][0]

    mouse.move_to_element(second).perform()
    wait.until(lambda _: len(texts(browser, ".hoverlayer .legend")) == len(whole[0]))
    [moment] = set(texts(browser, ".hoverlayer .legendtitletext"))
    assert re.fullmatch(r"\d+(\.\d)? s", moment)
    readings = texts(browser, ".hoverlayer .legendtext")
    assert all(any(re.fullmatch(rf"Agent : \S+ {unit}", one) for one in readings) for unit in ("km/h", "kPa", "g/s"))

    mouse.double_click(second).perform()
    wait.until(lambda _: [axes(browser, figure, axis) for axis in ("xaxis", "yaxis")] == whole)
    lines = len(figure.find_elements("css selector", ".scatterlayer .trace"))
    figure.find_element("xpath", ".//button[.='Target']").click()
    assert len(figure.find_elements("css selector", ".scatterlayer .trace")) == lines - 1
    resize(browser, 800)
    assert browser.execute_script(MISFITS) == []
    open_every_tab(browser)
    assert requests(browser) == [page.as_uri()]
    assert browser.get_log("browser") == []
    assert not browser.find_elements("css selector", ".modebar-btn[data-title*='Share'], .modebar a[href]")


def test_at_800_px_nothing_is_cut_off_or_overlaps(browser, wide_page):
    resize(browser, 1280)
    visit(browser, wide_page)
    resize(browser, 800)
    assert browser.execute_script(MISFITS) == []
    assert browser.execute_script("return document.documentElement.scrollWidth") == 800
    assert min(plot.size["width"] for plot in browser.find_elements("css selector", "figure:not([hidden]) .plot")) > 320
    assert str(LAST_COLUMN[1]) in browser.find_element("id", "summary").text


def test_in_print_every_column_and_every_plot_is_whole_and_legible(browser, wide_page):
    resize(browser, 1280)
    visit(browser, wide_page)
    sheets = [sheet.get_textpage() for sheet in pypdfium2.PdfDocument(printed(browser))]
    words = [" ".join(sheet.get_text_bounded().split()) for sheet in sheets]
    assert [words[0].count(str(value)) for value in LAST_COLUMN] == [4, 4]
    titles, time_axes = ([len(re.findall(mark, text)) for text in words] for mark in (r"Lane \d", r"(?<![\d.])0 s\b"))
    assert titles == time_axes
    assert max(titles) < sum(titles) == 7
    # The box of a digit is 0.73 of its font's size high, or a little less in some fonts.
    digits = [
        sheet.get_charbox(n)
        for sheet in sheets
        for n in range(sheet.count_chars())
        if sheet.get_text_range(n, 1) == "1"
    ]
    assert min(top - bottom for _, bottom, _, top in digits) > 0.68 * 8
    assert max(right for _, _, right, _ in digits) < 595 - 30
    assert browser.execute_script(MISFITS) == []
    assert browser.find_element("tag name", "main").size["width"] == 1200


def test_users_text_stays_text_and_tables_sort(browser, tmp_path):
    config = slider_config(tmp_path, plant={"name": f"{odd_plant.__file__}:OddSlider"})
    runs = [
        made_up_run(tmp_path / f"<i>{n}", config, {"plant.parameters.fault": f"{odd_plant.LINK}{n}"}, share=n / 10)
        for n in (9, 10, 2, 5)
    ]
    page = xilrl.report(runs)
    visit(browser, page)
    open_every_tab(browser)
    titles = texts(browser, ".panel h3")
    assert {f"{odd_plant.SCRIPT} [<b>°</b>]", f"Reward term: {odd_plant.BREAKOUT} [m]"} <= set(titles)
    assert "<i>9" in texts(browser, ".legend button")
    assert f"{odd_plant.LINK}9" in texts(browser, "td")
    assert odd_plant.LINK in texts(browser, "th")
    browser.execute_script("for (const plot of document.querySelectorAll('.plot')) Plotly.Fx.hover(plot, {xval: 0.5})")
    assert any(text.endswith(" <b>°</b>") for text in texts(browser, ".hoverlayer text"))
    assert not browser.find_elements("css selector", "main :is(img, a, i, script)")
    assert (requests(browser), browser.get_log("browser")) == ([page.as_uri()], [])

    browser.find_element("xpath", "//th[.='Validation return']").click()
    assert texts(browser, "#summary table:first-child td:first-child") == ["<i>10", "<i>9", "<i>5", "<i>2"]
