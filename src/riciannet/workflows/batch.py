"""Many inputs: their names, running them here or on a cluster, and the summary."""

import secrets
import shutil
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from riciannet.atomic import DRAFT_PREFIX
from riciannet.errors import InputError
from riciannet.io import DICOM, format_of, paths_written, split_suffix
from riciannet.methods import load_method
from riciannet.runtime.workers import Progress
from riciannet.workflows.jobs import Job, Outcome
from riciannet.workflows.names import distinct_stems
from riciannet.workflows.outputs import Outputs
from riciannet.workflows.report import is_index, write_index
from riciannet.workflows.single import run_job
from riciannet.workflows.tables import write_csv

SUMMARY_NAME = "riciannet-summary.csv"

_IN_FLIGHT = 3  # one reads, one computes and one writes


def plan_jobs(sources: Sequence[Path], folders: Job, suffix: str | None) -> list[Job]:
    """A job for each source. The outputs of `folders` are the folders for theirs; `suffix` sets their format."""
    if suffix:
        paths_written(Path(f"NAME{suffix}"))
    jobs = []
    for source, stem in distinct_stems(sources).items():
        entry = format_of(source)
        name = stem + (suffix or (split_suffix(source)[1] if entry.writer else ".nii.gz"))
        paths = {
            "image": folders.image and folders.image / (f"{stem}_denoised" if entry is DICOM and not suffix else name),
            "noise_map": folders.noise_map and folders.noise_map / name.replace(stem, f"{stem}_sigma", 1),
            "residual": folders.residual and folders.residual / name.replace(stem, f"{stem}_residual", 1),
        }
        jobs.append(replace(folders, source=source, **paths))  # type: ignore[arg-type]
    return jobs


@dataclass(frozen=True)
class Batch:
    summary: Path
    report: Path | None = None  # the index; each scan's page goes in a folder beside it
    scheduler: str | None = None  # Dask's address

    def run(self, jobs: list[Job], progress: Progress, failures: Sequence[Outcome] = ()) -> list[Outcome]:
        """A job that fails does not stop the others. `failures` are inputs for which no job could be made."""
        if not jobs:
            raise InputError(failures[0].message)
        first = jobs[0]
        if first.settings.method:
            load_method(first.settings.method, "cpu" if self.scheduler else first.settings.device)
        inputs = [*first.settings.files(), *(job.source for job in jobs)]
        jobs = self._prepare(jobs)
        own = {self.summary} | ({self.report} if self.report and is_index(self.report) else set())
        with Outputs(inputs, first.force, own, make_folders=True) as outputs:
            outputs.claim(self.summary, self.report)
            for folder in set(_folders(jobs)):  # a job that fails removes the folders that it made
                folder.mkdir(parents=True, exist_ok=True)
            outcomes = [*failures, *(outcome for some in self._execute(jobs, progress) for outcome in some)]
            outputs.write(self.summary, partial(write_csv, [_row(outcome) for outcome in outcomes]))
            if self.report:
                outputs.write(self.report, partial(write_index, outcomes, self.report.parent))
        return outcomes

    def _prepare(self, jobs: list[Job]) -> list[Job]:
        sources = {job.source.resolve(): job.source for job in jobs}
        for job in jobs:
            for path in filter(None, (job.image, job.noise_map, job.residual)):
                if path.resolve() in sources:
                    raise InputError(f"{path}: an output cannot be an input")
        prefix = f"{DRAFT_PREFIX}{secrets.token_hex(4)}-"
        pages = self.report and self.report.with_name(f"{self.report.stem}_scans")
        return [
            replace(
                job, in_batch=True, draft_prefix=prefix, report=pages and job.image and pages / f"{job.image.name}.html"
            )
            for job in jobs
        ]

    def _execute(self, jobs: list[Job], progress: Progress) -> list[list[Outcome]]:
        if not self.scheduler:
            return _run_here(jobs, progress)
        from riciannet.workflows.cluster import run_on_cluster

        outcomes = run_on_cluster(attempt, jobs, self.scheduler, progress)
        for folder in set(_folders(jobs)):  # a worker that died could not remove its drafts
            for drafts in folder.glob(f"{jobs[0].draft_prefix}*"):
                shutil.rmtree(drafts, ignore_errors=True)
        return outcomes


def attempt(job: Job, *others: Any) -> list[Outcome]:
    try:
        return run_job(job, *others)
    except Exception as error:
        return [Outcome.failure(job.source, error)]


def _run_here(jobs: list[Job], progress: Progress) -> list[list[Outcome]]:
    turn, stopped = threading.Lock(), threading.Event()

    def run(job: Job) -> list[Outcome]:
        done = 0.0

        def advance(share: float) -> None:
            nonlocal done
            if stopped.is_set():
                raise KeyboardInterrupt
            done += share
            progress(share / len(jobs))

        outcomes = attempt(job, advance, turn)
        progress(max(1 - done, 0) / len(jobs))
        return outcomes

    with ThreadPoolExecutor(_IN_FLIGHT) as pool:
        try:
            return list(pool.map(run, jobs))
        finally:
            stopped.set()


def _folders(jobs: list[Job]) -> Iterator[Path]:
    for job in jobs:
        for path in filter(None, (job.image, job.noise_map, job.residual, job.report)):
            yield path if path.is_dir() else path.parent


def _row(outcome: Outcome) -> dict[str, object]:
    return {
        "input": outcome.source,
        "part": outcome.part,
        "output": outcome.output,
        "status": outcome.status,
        "sigma": outcome.typical("sigma"),
        "snr": outcome.typical("snr"),
        "seconds": round(outcome.seconds, 2),
        "message": outcome.message,
    }
