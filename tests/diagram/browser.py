"""Chromium, for local files and loopback only."""

import os
import shutil
from unittest import mock

import pytest
from selenium import webdriver

FLAGS = [
    "--headless",
    # Its sandbox needs privileges that containers lack. It opens only pages made by these tests.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1500,1000",
]


def start_chromium():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("chromium or chromedriver is missing; run scripts/setup --test")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS:
        options.add_argument(flag)
    # The driver is on this machine, so no proxy may stand before it. Given its path, Selenium
    # neither downloads one nor reports its use.
    with mock.patch.dict(os.environ, no_proxy="*"):
        return webdriver.Chrome(options, webdriver.ChromeService(driver))
