import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

import xilrl
from tests.browser import CHROMIUM, DRIVER, chromium, requests, visit
from tests.made_up_runs import made_up_run
from tests.reports import odd_plant
from tests.samples import slider_config

pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver")


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def open_every_tab(browser):
    browser.execute_script("document.querySelectorAll('[role=tab]').forEach(tab => tab.click())")
    drawn = "return [...document.querySelectorAll('figure')].every(figure => figure.querySelector('.annotation'))"
    WebDriverWait(browser, 120, 0.05).until(lambda _: browser.execute_script(drawn))


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )


def test_a_long_run_is_small_and_silent_and_zooms(browser, tmp_path):
    page = xilrl.report(made_up_run(tmp_path / "run", "egr", cycles=2000))
    assert page.stat().st_size < 10e6
    visit(browser, page)
    [figure] = browser.find_elements("xpath", "//section[h2='Validation drive']/figure")
    area = figure.find_element("css selector", ".nsewdrag")
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", area)
    ActionChains(browser).click_and_hold(area).move_by_offset(50, 0).move_by_offset(50, 0).release().perform()
    start_s, end_s = browser.execute_script("return arguments[0].layout.xaxis3.range", figure)
    assert 850 < start_s < end_s < 1150
    open_every_tab(browser)
    assert requests(browser) == [page.as_uri()]
    assert browser.get_log("browser") == []
    assert not browser.find_elements("css selector", ".modebar-btn[data-title*='Share'], .modebar a[href]")


def test_users_text_stays_text_and_tables_sort(browser, tmp_path):
    config = slider_config(tmp_path, plant={"name": f"{odd_plant.__file__}:OddSlider"})
    runs = [
        made_up_run(tmp_path / f"<i>{n}", config, {"plant.parameters.fault": f"{odd_plant.LINK}{n}"}, share=n / 10)
        for n in (9, 10, 2, 5)
    ]
    page = xilrl.report(runs)
    visit(browser, page)
    open_every_tab(browser)
    titles = texts(browser, ".annotation-text")
    assert {f"{odd_plant.SCRIPT} [<b>°</b>]", f"Reward term: {odd_plant.BREAKOUT} [m]"} <= set(titles)
    assert f"#1 fault={odd_plant.LINK}9" in texts(browser, ".legendtext")
    assert odd_plant.LINK in texts(browser, "th")
    assert not browser.find_elements("css selector", "main :is(img, a, i, script)")
    assert (requests(browser), browser.get_log("browser")) == ([page.as_uri()], [])

    browser.find_element("xpath", "//th[.='Validation return']").click()
    assert texts(browser, "#summary td:first-child") == ["2", "1", "4", "3"]
