import os

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from riciannet.api import NoiseSummary, Result
from riciannet.physics.simulation import add_noise
from riciannet.scan import Scan
from riciannet.workflows.report import Report


class Page:
    def __init__(self, driver, width):
        self.driver, self.width = driver, width

    def open(self, path):
        self.driver.get(path.as_uri())
        self.settle()
        assert self.run("return document.documentElement.scrollWidth") <= self.width

    def settle(self):
        busy = "return document.querySelector('.viewer')?.ariaBusy === 'true'"
        WebDriverWait(self.driver, 60, 0.02).until_not(lambda _: self.run(busy))

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent.trim().replace(/\\s+/g, ' '))"
        )
        return self.run(script, selector)


@pytest.fixture(scope="session")
def driver(program):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in flags.split() + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


@pytest.fixture(params=[1280, 360], ids=["desktop", "phone"])
def page(driver, request):
    metrics = {"width": request.param, "height": 800, "deviceScaleFactor": 1 + (request.param < 500), "mobile": False}
    driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    yield Page(driver, request.param)
    # An error in a script shows here, and so does an attempt to load anything, which the page's policy refuses.
    assert [entry for entry in driver.get_log("browser") if entry["level"] == "SEVERE"] == []


@pytest.fixture(scope="session")
def write_page(tmp_path_factory):
    """The page of a result that need not come from a run."""

    def write(scan, result):
        hashes = dict.fromkeys(["input_sha256", "model_sha256", "estimator_sha256"], 64 * "0")
        report = Report(hashes | {"series_sha256": None, "settings": {"method": "default"}}, 1)
        report.add(scan, result, {"mask": None, "keep_bias": False, "device": "cpu"})
        report.write(path := tmp_path_factory.mktemp("page") / "page.html")
        return path

    return write


@pytest.fixture(scope="session")
def perfect():
    """A noisy scan of a clean image, and the result of a faultless denoiser."""

    def make(clean, sigma, *geometry, **others):
        scan = Scan(add_noise(clean, sigma), *geometry, **others)
        levels = np.broadcast_to(np.float32(sigma), clean.shape)
        peaks = np.atleast_1d(np.atleast_3d(clean).max((0, 1, 2))).tolist()
        noise = [NoiseSummary(sigma, peak / sigma, (0.0, 0.0, 0.0), 1.0) for peak in peaks]
        return scan, Result(image=scan.with_voxels(clean.copy()), noise=noise, sigma=scan.with_voxels(levels))

    return make
