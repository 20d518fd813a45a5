"""Drive headless Chromium on pages of the leaderboard site."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

CHROMIUM_FLAGS = """headless disable-gpu disable-quic no-first-run disable-background-networking
disable-component-update disable-sync disable-dev-shm-usage window-size=1360,900"""
READ_CELLS_SCRIPT = """
return [...document.querySelectorAll(`[id="${arguments[0]}"] > tbody > :not(.details)`)]
    .map(row => [...row.querySelectorAll("[data-key]")]
        .map(cell => [cell.dataset.key, cell.innerText]))"""


class Browser:
    """A Selenium session that saves downloads to `download_directory`.

    Creating one skips the test if Chromium is not installed.
    """

    def __init__(self, download_directory):
        browser_path = shutil.which("chromium") or shutil.which("google-chrome")
        if not (browser_path and (driver_path := shutil.which("chromedriver"))):
            pytest.skip("needs Chromium: apt-get install chromium chromium-driver")
        options, self.download_directory = webdriver.ChromeOptions(), download_directory
        options.binary_location = browser_path
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        flags = CHROMIUM_FLAGS.split()
        if is_root:
            flags.append("no-sandbox")
        for flag in flags:
            options.add_argument(f"--{flag}")
        preferences = {"download.default_directory": str(download_directory)}
        preferences["profile.default_content_setting_values.automatic_downloads"] = 1
        options.add_experimental_option("prefs", preferences)
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(driver_path))

    def wait_until(self, condition):
        return WebDriverWait(self.driver, 20, 0.02).until(lambda _: condition())

    def wait_for_page(self):
        """Wait until the page has rendered, and assert that it logged no error."""
        self.wait_until(lambda: self.find_elements("main[aria-busy=false]"))
        assert self.driver.get_log("browser") == []

    def open_page(self, location, query=""):
        """Open `location`, which is either a URL or a path to which `query` is appended."""
        self.driver.get(location if isinstance(location, str) else f"{location.as_uri()}?{query}")
        self.wait_for_page()

    def follow_link(self, text):
        self.driver.find_element(By.PARTIAL_LINK_TEXT, text).click()
        self.wait_for_page()

    def find_elements(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def wait_for_element(self, selector):
        return self.wait_until(lambda: self.find_elements(selector))[0]

    def select_option(self, name, value):
        Select(self.wait_for_element(f"select[name={name}]")).select_by_value(value)
        self.wait_for_page()

    def read_main_text(self):
        return self.wait_for_element("main").text

    def read_rows(self, table_id, key="method"):
        """Return each row's cell texts in display order, by the first word of the column `key`."""
        rows = map(dict, self.driver.execute_script(READ_CELLS_SCRIPT, table_id))
        return {row[key].split()[0].rstrip("*"): row for row in rows}

    def emulate_device(self, width=1360, color_scheme="light"):
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        features = [{"name": "prefers-color-scheme", "value": color_scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
