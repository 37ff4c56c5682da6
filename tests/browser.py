"""Headless Chromium, for tests and screenshots of reports."""

import base64
import json
import os
import shutil
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--hide-scrollbars"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in (*FLAGS, "--window-size=1280,900", *(["--no-sandbox"] if is_root else [])):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # Given the driver's path, Selenium neither looks for one online nor sends statistics.
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as browser:
        yield browser


def visit(browser, page):
    """Open a report, and wait until its plots are drawn."""
    browser.get_log("performance")
    browser.get(page.absolute().as_uri())
    WebDriverWait(browser, 120, 0.05).until(lambda _: browser.execute_script("return document.body.dataset.drawn"))


def resize(browser, width, height=900):
    """Of the page itself. A window has a least size, and a frame."""
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")


def printed(browser):
    """The page as a PDF on A4."""
    paper = {"paperWidth": 210 / 25.4, "paperHeight": 297 / 25.4}
    return base64.b64decode(browser.execute_cdp_cmd("Page.printToPDF", paper)["data"])


def requests(browser):
    """Every address that the page has asked for, its own included."""
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    addresses = [
        event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"
    ]
    return [address for address in addresses if not address.startswith(("data:", "chrome:"))]
