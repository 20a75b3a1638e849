"""One input: denoise the scans in it, or estimate their noise."""

import itertools
import shutil
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from riciannet import __version__
from riciannet.api import Result, analyse
from riciannet.errors import InputError, NotMagnitudeError, blame, describe
from riciannet.io import check_fit, find_entries, read_on_grid, write_scan
from riciannet.io.entry import Entry
from riciannet.methods import load_method
from riciannet.pipeline.labels import load_magnitude
from riciannet.runtime.workers import Progress, Workers
from riciannet.scan import Scan
from riciannet.workflows.jobs import Job, Outcome
from riciannet.workflows.outputs import Outputs, naming
from riciannet.workflows.plan import Plan, is_dicom_folder
from riciannet.workflows.provenance import Record, describe_request
from riciannet.workflows.report import Report


def run_job(
    job: Job, progress: Progress | None = None, turn: AbstractContextManager[Any] | None = None
) -> list[Outcome]:
    """Return an outcome for each scan in the source. If none can be done, raise the cause and write nothing.

    `turn` is held while computing, so that other jobs can read and write meanwhile.
    """
    if job.settings.method:
        load_method(job.settings.method, job.settings.device)
    parts = find_entries(job.source)
    sources = list(dict.fromkeys(path for part in parts for path in part.files))
    plan = Plan(job, [part for part in parts if part.is_magnitude])
    record, request = (Record(plan.record), describe_request(job, sources)) if plan.record else (None, {})
    replaceable = record.intact_outputs(request) if record and job.in_batch and not job.force else set()
    if record and record.is_complete(job, replaceable):
        return _recall(job, record)
    if record and record.read():
        replaceable.add(record.path)

    inputs = [*sources, *job.settings.files(), *job.copies.values()]
    with Outputs(inputs, job.force, replaceable, job.in_batch or is_dicom_folder(job), job.draft_prefix) as outputs:
        outputs.claim(*plan.all_files(), plan.record)
        report = Report(request, len(plan.parts)) if job.report else None
        outcomes = _Run(plan, parts, outputs, report, Workers(1, progress), turn or nullcontext()).finish()
        if record:
            drafts = {path: outputs.draft(path) for path in outputs.written() if path != record.path}
            # First, so that a job which is killed leaves no output that a rerun cannot account for.
            outputs.write(record.path, lambda draft: record.write(draft, job, request, drafts, outcomes), first=True)
    return outcomes


def _recall(job: Job, record: Record) -> list[Outcome]:
    return [
        Outcome(
            str(job.source),
            "up to date" if scan["output"] else "skipped",
            scan["part"],
            scan["output"] and str(record.absolute(scan["output"])),
            "" if scan["output"] else f"{job.source}: {scan['part']}: not a magnitude MR image",
            scan["noise"],
            verdict=scan.get("verdict"),  # older records have none
            report=str(job.report or ""),
        )
        for scan in record.read()["scans"]
    ]


class _Run:
    def __init__(
        self,
        plan: Plan,
        parts: list[Entry],
        outputs: Outputs,
        report: Report | None,
        workers: Workers,
        turn: AbstractContextManager[Any],
    ) -> None:
        self.job, self.plan, self.parts, self.outputs, self.turn = plan.job, plan, parts, outputs, turn
        self.workers = workers.part(1 / max(len(self.plan.parts), 1))
        self.errors: list[InputError] = []
        self.report = report

    def finish(self) -> list[Outcome]:
        outcomes = []
        for _, series in itertools.groupby(self.parts, lambda part: part.series):
            for_dicom: list[Scan] = []
            outcomes += [self._attempt(part, for_dicom) for part in series]
            if for_dicom:
                self._write_dicom(for_dicom)
        if len(self.errors) == len(self.parts):
            raise min(self.errors, key=lambda error: isinstance(error, NotMagnitudeError))
        for target, source in self.job.copies.items():
            self.outputs.write(target, partial(shutil.copyfile, source))
        if self.job.report and self.report:
            self.outputs.write(self.job.report, self.report.write)
        return outcomes

    def _attempt(self, part: Entry, for_dicom: list[Scan]) -> Outcome:
        start, source = time.perf_counter(), str(self.job.source)
        try:
            scan = load_magnitude(part)
            result, verdict = self._analyse(part, scan)
        except InputError as error:
            self.errors.append(error.with_traceback(None))
            return Outcome(
                source,
                "skipped" if isinstance(error, NotMagnitudeError) else "failed",
                part.name,
                message=describe(error),
            )
        if self.plan.writes_dicom:
            for_dicom.append(result.image)
        self._write_files(part, scan, result)
        return Outcome(
            source,
            "denoised",
            part.name,
            str(self.plan.path("image", part) or self.plan.path("noise_map", part) or ""),
            "; ".join(f"{source}: unchanged {volume.skipped}" for volume in result.noise if volume.skipped),
            [asdict(volume) for volume in result.noise],
            time.perf_counter() - start,
            verdict,
            str(self.job.report or ""),
        )

    def _analyse(self, part: Entry, scan: Scan) -> tuple[Result, dict[str, Any] | None]:
        job, settings = self.job, self.job.settings
        for role, path in self.plan.files(part).items():
            companions = check_fit(scan if role == "image" else scan.with_map(scan.voxels), path)
            self.outputs.claim(*([] if job.record else companions))  # a BIDS job brings its own
        sigma = read_on_grid(settings.sigma, scan) if isinstance(settings.sigma, Path) else settings.sigma
        mask = settings.mask and read_on_grid(settings.mask, scan)
        with self.turn, blame(part.title):
            options: dict[str, Any] = asdict(settings) | {"sigma": sigma, "mask": mask}
            result = analyse(
                scan,
                **options,
                sigma_map=bool(job.noise_map or job.report),
                skip_others=True,
                progress=self.workers.advance,
            )
            return result, self.report.add(scan, result, options) if self.report else None

    def _write_files(self, part: Entry, scan: Scan, result: Result) -> None:
        for role, path in self.plan.files(part).items():
            if role == "residual":
                written = scan.with_map(_subtract_in_place(scan.voxels, result.image.voxels))
            else:
                written = result.image if role == "image" else scan.with_map(result.sigma.voxels)
            self.outputs.write(path, partial(write_scan, written))

    def _write_dicom(self, scans: list[Scan]) -> None:
        from riciannet.io.dicom.writer import write_series  # pydicom is slow to import

        drafts = {source: self.outputs.draft(target) for source, target in self.plan.dicom_files.items()}
        with naming(Path(self.job.image or "")):
            write_series(scans, drafts, f"Denoised by RicianNet {__version__}")


def _subtract_in_place(voxels: np.ndarray, denoised: np.ndarray) -> np.ndarray:
    """The residual, which is zero where data is missing. The input is needed no more, and may be large."""
    known = np.isfinite(voxels)
    residual = np.subtract(voxels, denoised, out=voxels if voxels.flags.writeable else voxels.copy("K"), where=known)
    residual[~known] = 0
    return residual
