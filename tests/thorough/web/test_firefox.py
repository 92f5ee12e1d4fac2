"""Playwright drives only its own build of Firefox, so Debian's is driven through Selenium."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.servers import free_ports, wait_until
from tests.service import CHURN, CHURN_ROW, require


@pytest.fixture
def firefox(tmp_path):
    require("firefox-esr")
    require("geckodriver")
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr")
    options.add_argument("-headless")
    # Whatever it would fetch for itself goes to a closed port. Loopback is never proxied.
    (closed,) = free_ports(1)
    options.proxy = webdriver.Proxy({"httpProxy": f"127.0.0.1:{closed}", "sslProxy": f"127.0.0.1:{closed}"})
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(tmp_path))
    with webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver"))) as driver:
        driver.implicitly_wait(60)
        yield driver


def test_from_upload_to_a_prediction_and_a_scored_file(sqlite_service, firefox, tmp_path):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    firefox.get(sqlite_service.url)
    find(".drop input").send_keys(str(CHURN))
    find("[data-slot=training] .primary").click()
    wait_until(lambda: find('img[alt="ROC curve"]').get_property("naturalWidth"), "the plot")
    find("[data-section=use]").click()
    for name, value in CHURN_ROW.items():
        control = find(f'[name="rows.0.{name}"]')
        if control.tag_name == "input":
            control.clear()
        control.send_keys(str(value))
    find("[data-slot=prediction] .primary").click()
    expected = sqlite_service.predict(firefox.current_url.rpartition("/")[2].partition("?")[0], [CHURN_ROW])
    assert f"{expected['probabilities'][0][1]:.1%}" in find("[data-slot=prediction] .bars").text

    find("[data-slot=scoring] [type=file]").send_keys(str(CHURN))
    find("[data-slot=scoring] .primary").click()
    saved = tmp_path / "churn-predictions.csv"
    wait_until(lambda: saved.exists() and len(saved.read_bytes().splitlines()) == 1001, "the download")
