import re

import nibabel as nib
import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

from riciannet.scan import VolumeLabel
from riciannet.workflows.report import page as report_page

SIGMA = 5.0


def greys(page, *places):
    """Of the large pane, at shares of its width and height."""
    script = """const canvas = document.querySelector('.large canvas'), pen = canvas.getContext('2d');
        return arguments[0].map(([x, y]) => pen.getImageData(x * canvas.width, y * canvas.height, 1, 1).data[0])"""
    return page.run(script, places)


def picture(page):
    return page.run("return document.querySelector('.large canvas').toDataURL()")


def reading(page):
    """The cross's voxel, and the values before and after."""
    numbers = [float(number) for number in re.findall(r"-?\d+\.?\d*", page.texts("[name=readout]")[0])]
    return tuple(map(int, numbers[:3])), *numbers[3:5]


def press(page, *keys):
    ActionChains(page.driver, 0).send_keys(*keys).perform()


def tab_to(page, selector):
    for _ in range(60):
        press(page, Keys.TAB)
        if page.run("return document.activeElement.matches(arguments[0])", selector):
            return
    pytest.fail(f"the keyboard does not reach {selector}")


@pytest.fixture(scope="module")
def erased(perfect, write_page):
    """A ramp stored right to left, so that each voxel's value tells its place. One spot is erased."""
    x, y, z = np.indices((48, 60, 20), np.float32)
    scan, result = perfect(100 + x + 2 * y + 3 * z, SIGMA, (1, 1, 1), np.diag([-1.0, 1, 1, 1]))
    result.image.voxels[26:34, 38:46, 3] = 0
    return write_page(scan, result), scan.voxels, result.image.voxels


def test_a_flagged_spot_is_one_click_or_key_away(page, erased):
    for activate in (lambda: page.find(".spot").click(), lambda: (tab_to(page, ".spot"), press(page, Keys.ENTER))):
        page.open(erased[0])
        assert "a spot changed" in page.texts(".flagged")[0] and "Slice 3 along axis 2" in page.texts(".flagged")[0]
        assert reading(page)[2] > 0
        activate()
        page.settle()
        voxel, before, after = reading(page)
        assert voxel == (29, 42, 3) and before > 150 and after == 0
        assert page.run("return document.activeElement.getBoundingClientRect().top") < 400


def test_every_plane_steps_through_all_its_slices_and_shows_their_values(page, erased):
    path, noisy, denoised = erased
    page.open(path)
    for name, axis, ends in (("Axial", 2, (0, 19)), ("Coronal", 1, (0, 59)), ("Sagittal", 0, (47, 0))):
        tab_to(page, f"[aria-label='{name} slice']")
        press(page, Keys.TAB)
        for key, index in ((Keys.HOME, ends[0]), (Keys.END, ends[1]), (Keys.LEFT, ends[1] - np.sign(np.diff(ends)))):
            press(page, key)
            voxel, before, after = reading(page)
            assert voxel[axis] == index
            assert (before, after) == pytest.approx((noisy[voxel], denoised[voxel]), abs=SIGMA / 2)
    tab_to(page, "[name=zoom]")
    page.find("[name=plane][value='1']").click()
    assert page.texts(".large label")[0].startswith("Coronal")


def test_layers_flip_in_place_and_zoom_and_window_act(page, erased):
    page.open(erased[0])
    tab_to(page, ".large canvas")
    start = reading(page)[0]
    press(page, Keys.PAGE_UP, Keys.RIGHT, Keys.UP)
    assert np.subtract(voxel := reading(page)[0], start).tolist() == [-1, 1, 1]
    layers = []
    for key in "12345":
        press(page, key)
        layers.append(picture(page))
        assert reading(page)[0] == voxel
    assert len(set(layers)) == 5
    page.find("[value=wipe]").click()
    page.find("[name=divide]").send_keys(Keys.HOME)
    row = [(x, 0.3) for x in np.linspace(0.35, 0.65, 12)]
    wiped = greys(page, *row)
    page.find("[value=after]").click()
    assert greys(page, *row) == wiped and picture(page) == layers[1]

    def slope():
        return np.ptp(greys(page, (0.4, 0.35), (0.4, 0.65)))

    first = slope()
    press(page, "++")
    assert slope() == pytest.approx(first / 2, abs=3)
    press(page, "--")
    (middle,) = greys(page, (0.4, 0.4))
    page.find("[name=white]").send_keys(Keys.END)
    assert greys(page, (0.4, 0.4)) == [pytest.approx(middle / 2, abs=2)]
    page.find("[name=restore]").send_keys(Keys.ENTER)
    assert picture(page) == layers[1]
    ActionChains(page.driver, 0).move_to_element_with_offset(page.find(".large canvas"), -60, 60).click().perform()
    assert reading(page)[0][0] > start[0] and reading(page)[0][1] < start[1]


@pytest.mark.parametrize("codes", ["LPS", "SRP"])
def test_the_sides_marked_are_the_patients(page, perfect, write_page, codes):
    clean = np.full((32, 32, 32), 60, np.float32)
    clean[16:, 16:] = 200  # to the right and in front
    image = nib.Nifti1Image(clean, np.eye(4)).as_reoriented(nib.orientations.axcodes2ornt(codes))
    page.open(write_page(*perfect(image.get_fdata(dtype=np.float32), SIGMA, (1, 1, 1), image.affine)))
    assert [page.texts(f".large .{side}")[0] for side in ("left", "right", "top", "bottom")] == list("LRAP")
    corners = greys(page, (0.7, 0.3), (0.3, 0.3), (0.7, 0.7), (0.3, 0.7))
    assert corners[0] > 2 * max(corners[1:])


@pytest.mark.parametrize("affine", [None, np.eye(4)], ids=["none", "placeholder"])
def test_a_lone_slice_without_orientation_has_one_pane_and_no_sides(page, perfect, write_page, head, affine):
    page.open(write_page(*perfect(head.clean[..., 9], SIGMA, (1, 1, 1), affine)))
    assert len(page.texts("canvas")) == 1 and page.texts(".side") == [] and "Passed" in page.texts(".verdict")[0]
    assert "left and right are unknown" in page.texts(".viewer .note")[0]


def test_a_thin_sagittal_stack_makes_a_short_page(page, perfect, write_page):
    page.open(write_page(*perfect(np.full((3, 200, 200), 90, np.float32), SIGMA, (2, 1, 1), np.diag([-2.0, 1, 1, 1]))))
    assert page.texts(".large label")[0].startswith("Sagittal") and page.run("return document.body.scrollHeight") < 2600


def test_a_volume_past_the_size_limit_is_thinned_but_not_its_flagged_spot(page, perfect, write_page, monkeypatch):
    monkeypatch.setattr(report_page, "PAGE_BYTES", 4e5)
    scan, result = perfect(np.full((120, 120, 60), 90, np.float32), SIGMA)
    result.image.voxels[101:104, 5:8, 7] = 0
    page.open(path := write_page(scan, result))
    assert path.stat().st_size < 5.5e5 and "one voxel in every" in page.texts("[name=readout]")[0]
    page.find(".spot").click()
    page.settle()
    assert reading(page) == ((102, 6, 7), pytest.approx(scan.voxels[102, 6, 7], abs=SIGMA / 2), 0)


@pytest.fixture(scope="module")
def diffusion(perfect, write_page, head):
    b_values = [0, 995, 1005, 2000] * 10
    clean = head.clean[..., 8:11, None] * np.exp(-np.float32(b_values) / 2000)
    scan, result = perfect(clean, SIGMA, labels=tuple(VolumeLabel(b_value=b) for b in b_values))
    result.image.voxels[...] += (scan.voxels - clean) / 4
    result.image.voxels[..., 21] = 0
    return write_page(scan, result)


def test_a_series_is_plotted_by_shell_and_leads_to_its_flagged_and_typical_volumes(page, diffusion):
    def shown():
        page.settle()
        return page.texts("[name=picture] option:checked")[0]

    page.open(diffusion)
    assert page.texts(".groups tbody th") == ["● b = 0", "● b = 1000", "● b = 2000"]
    assert page.texts(".groups td:nth-child(3)") == ["0 of 10", "1 of 20", "0 of 10"]
    assert [len(page.texts(f".{plot} .group1 circle")) for plot in ("sigma", "snr")] == [20, 20]
    assert len(page.texts(".verdicts line")) == 1 and len(page.texts(".volumes tbody tr")) == 40
    assert "100% darker" in page.texts(".flagged")[0] and "In volume 21." in page.texts(".flagged")[0]
    before, after = map(float, page.texts(".groups tr:first-child td:nth-last-child(-n+2)"))
    assert 18 < before < 32 and after == pytest.approx(4 * before, rel=0.03)
    assert shown() == "Volume 21, tissue darkened"
    tab_to(page, ".groups tr:last-child button")
    press(page, Keys.ENTER)
    assert re.fullmatch(r"Volume (\d+), typical", shown()) and int(shown()[7:].split(",")[0]) % 4 == 3
    page.find(".flagged-volumes button").click()
    assert shown().startswith("Volume 21") and reading(page)[2] == 0
    page.find(".snr .group0 circle").click()
    assert shown().startswith("Volume 0")
    page.find("[name=picture]").send_keys("T")
    assert shown() == "Temporal SNR, b = 0" and reading(page)[2] == pytest.approx(4 * reading(page)[1], rel=0.1)


def test_the_page_of_a_long_series_holds_few_volumes(perfect, write_page):
    scan, result = perfect(np.full((16, 16, 2, 400), 90, np.float32), SIGMA)
    result.image.voxels[..., ::3] = 0
    text = write_page(scan, result).read_text()
    assert len(text) < 4e5 and text.count("<option>Volume") < 24 and "and 126 more" in text


@pytest.mark.parametrize("turn", [2 * np.pi, 4096, "complex"])
def test_a_phase_is_shown_in_radians_before_and_after(page, command, head, tmp_path, turn):
    ramp = np.linspace(-9, 9, 56)[:, None, None]  # wraps, and so reaches both ends of a scanner's range
    noise = np.random.default_rng(0).normal(0, head.sigma, (2, 56, 64, 3, 2))
    clean = head.clean[..., 8:11, None] * np.exp(1j * (ramp[..., None] + [0, 1]))
    values = np.complex64(clean + noise[0] + 1j * noise[1])
    inputs = [head.save(tmp_path / "m.nii", values if turn == "complex" else np.abs(values))]
    if turn != "complex":
        inputs += ["--phase", head.save(tmp_path / "p.nii", np.angle(values) / (2 * np.pi) % 1 * turn)]
    command("denoise", *inputs, "-o", tmp_path / "out.nii", "--method", "fast", "--report", tmp_path / "page.html")
    page.open(tmp_path / "page.html")
    page.find("[name=picture]").send_keys("P")
    page.settle()
    number = int(page.texts("[name=picture] option:checked")[0].removeprefix("Phase of volume "))
    tab_to(page, ".large canvas")
    errors = []
    for _ in range(12):
        press(page, Keys.RIGHT)
        voxel, before, after = reading(page)
        assert abs(np.angle(values[*voxel, number] * np.exp(-1j * before))) < 0.05 and abs(before) < 3.2
        errors.append(np.angle(clean[*voxel, number] * np.exp(-1j * np.array([before, after]))))
    assert np.divide(*np.linalg.norm(errors, axis=0)) > 1.3
