import os
import shutil

import numpy as np
import pydicom
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from riciannet.cli import main
from riciannet.runtime.model_file import find_model

MARKUP = "<img src=x onerror=document.title=1> & #1"


@pytest.fixture(scope="module")
def browser(program):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in flags.split() + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


def text(browser, selector):
    return [element.text for element in browser.find_elements(By.CSS_SELECTOR, selector)]


def test_the_page_is_self_contained_and_its_sliders_work(command, browser, head, tmp_path):
    command("denoise", head.save(tmp_path / f"{MARKUP}.nii"), "-o", tmp_path / "a.nii", "--report", tmp_path / "a.html")
    browser.get((tmp_path / "a.html").as_uri())
    assert text(browser, "figcaption") == ["Axial", "Coronal", "Sagittal"]
    assert "looks like noise" in text(browser, ".verdict")[0] and len(text(browser, "svg rect")) == 40
    loaded = browser.execute_script("return [...document.images].map(i => i.src.startsWith('data:') && i.naturalWidth)")
    assert len(loaded) == 12 and all(loaded)
    frame, slider = (browser.find_element(By.CSS_SELECTOR, selector) for selector in (".frame", "input"))
    pictures = set()
    for key in (Keys.HOME, Keys.END):
        slider.send_keys(key)
        pictures.add(frame.screenshot_as_png)
    assert (
        len(pictures) == 2
        and browser.find_element(By.CLASS_NAME, "before").value_of_css_property("clip-path") == "inset(0px 0% 0px 0px)"
    )


@pytest.mark.parametrize("region", [np.s_[...], np.s_[..., 9]], ids=["volume", "slice"])
def test_removed_anatomy_is_flagged(command, browser, head, tmp_path, region):
    source = head.save(tmp_path / "in.nii", head.noisy[region])
    command(
        "denoise",
        source,
        "-o",
        tmp_path / "a.nii",
        "--report",
        tmp_path / "a.html",
        "--sigma",
        4 * head.sigma,
        "--keep-bias",
    )
    browser.get((tmp_path / "a.html").as_uri())
    assert "holds structure" in text(browser, ".verdict")[0]


def test_the_index_puts_outliers_first_and_links_to_each_page(browser, head, tmp_path):
    sources = [head.save(tmp_path / f"{name}.nii") for name in "abc"]
    sources += [
        head.save(tmp_path / f"{MARKUP}.nii", head.clean + (head.noisy - head.clean) / 8),
        tmp_path / "lost.nii",
    ]
    for status in ("denoised", "up to date"):
        assert (
            main(["denoise", *map(str, sources), "-o", str(tmp_path / "out"), "--report", str(tmp_path / "qc.html")])
            == 2
        )
        browser.get((tmp_path / "qc.html").as_uri())
        assert (
            text(browser, ".flag") == ["failed", "unusual SNR", "", "", ""] and status in text(browser, "tbody tr")[1]
        )
    browser.find_element(By.TAG_NAME, "a").click()
    assert text(browser, "h1")[0].startswith("Scan ")


def test_a_page_names_no_file_and_no_series(command, shared, tmp_path):
    source = shutil.copytree(shared / "formats/siemens_mosaic_ax/dicom", tmp_path / "Jane_Doe")
    model = shutil.copy(find_model("default"), tmp_path / "Jane_Doe.rnet")
    for number, path in enumerate(sorted(source.iterdir())):
        header = pydicom.dcmread(path)
        header.SeriesDescription = header.ProtocolName = header.PatientName = "Jane_Doe"
        header.SeriesInstanceUID += f".{number}"
        header.save_as(path)
    page = tmp_path / "page.html"
    command("denoise", source, "-o", tmp_path / "Jane_Doe.nii", "--method", model, "--report", page)
    assert "Part 2" in page.read_text() and "Jane_Doe" not in page.read_text() and str(tmp_path) not in page.read_text()
