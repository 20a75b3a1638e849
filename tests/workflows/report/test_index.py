import pytest
from selenium.webdriver import Keys

from riciannet.cli import main
from riciannet.workflows.jobs import Outcome
from riciannet.workflows.report import write_index

MARKUP = "<img src=x onerror=document.title=1> & #1"


def denoise(folder):
    sources = [*sorted(folder.glob("*.nii")), folder / "lost.nii"]
    assert main(["denoise", *map(str, sources), "-o", str(folder / "out"), "--report", str(folder / "qc.html")]) == 2


@pytest.fixture(scope="module")
def batch(head, tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    for start, name in enumerate("abc"):
        head.save(folder / f"{name}.nii", head.noisy[..., start : start + 8])
    head.save(folder / f"{MARKUP}.nii", (head.clean + (head.noisy - head.clean) / 8)[..., :8])
    denoise(folder)
    return folder


def test_outliers_come_first_and_each_row_leads_to_a_page_with_its_code(page, batch):
    page.open(batch / "qc.html")
    assert page.texts("td:nth-child(2)") == ["failed", "unusual SNR", "passed", "passed", "passed"]
    assert page.texts("a")[0].endswith(f"{MARKUP}.nii") and len(set(codes := page.texts("samp"))) == 4
    page.find("a").send_keys(Keys.ENTER)
    assert page.driver.title == f"Scan {codes[0]} · RicianNet" and "onerror" not in page.driver.page_source


def test_a_rerun_recalls_verdicts(batch):
    index = (batch / "qc.html").read_text()
    denoise(batch)
    rerun = (batch / "qc.html").read_text()
    (batch / "qc.html").write_text(index)
    assert [rerun.count(f">{cell}<") for cell in ("up to date", "passed", "unusual SNR")] == [4, 3, 1]


def test_rows_sort_by_any_column(page, tmp_path):
    def outcome(number, value, faults):
        verdict = {"code": f"{'cab'[number % 3]}0", "faults": faults} | dict.fromkeys(
            ["brightness", "removed", "marked"], value
        )
        status = "denoised" if faults else "up to date"
        return Outcome(f"scan{number}", status, noise=[{"sigma": value, "snr": 100 - value}], verdict=verdict)

    outcomes = [outcome(10, 9.0, []), outcome(2, 10.0, ["noise left"]), outcome(9, 0.5, ["darker"])]
    write_index([*outcomes, Outcome("scan11", "failed")], tmp_path, tmp_path / "qc.html")
    page.open(tmp_path / "qc.html")
    rising = [9, 10, 2, 11]
    orders = [[2, 9, 10, 11], [11, 9, 2, 10], [9, 2, 11, 10], rising, [2, 10, 9, 11], *[rising] * 3, [10, 2, 9, 11]]
    assert len(page.texts("th")) == len(orders)
    for column, order in enumerate(orders, 1):
        page.find(f"th:nth-child({column}) button").send_keys(Keys.ENTER)
        assert page.texts("td:first-child") == [f"scan{number}" for number in order]
    page.find("th:last-child").click()
    assert page.texts("td:first-child") == ["scan9", "scan2", "scan10", "scan11"]


def test_a_result_that_a_run_may_not_replace_keeps_its_verdict(command, head, tmp_path):
    sources = [head.save(tmp_path / f"{name}.nii", head.noisy[..., 6:14]) for name in "abc"]
    outputs = "-o", tmp_path / "out", "--report", tmp_path / "qc.html"
    command("denoise", *sources[:2], *outputs)
    assert main([str(word) for word in ("denoise", *sources, *outputs, "--keep-bias")]) == 2
    index = (tmp_path / "qc.html").read_text()
    assert [index.count(f">{cell}<") for cell in ("passed", "kept from before", "denoised", "failed")] == [3, 2, 1, 0]
