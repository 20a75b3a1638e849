"""Many inputs: their names, running them here or on a cluster, and the summary."""

import secrets
import shutil
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from riciannet.drafts import DRAFT_PREFIX
from riciannet.errors import InputError
from riciannet.io import DICOM, format_of, paths_written, split_suffix
from riciannet.io.files import walk
from riciannet.runtime.workers import Progress
from riciannet.workflows.jobs import Job, Outcome, Role
from riciannet.workflows.names import distinct_stems, real_path
from riciannet.workflows.outputs import Outputs
from riciannet.workflows.single import run_jobs
from riciannet.workflows.tables import write_csv

SUMMARY_NAME = "riciannet-summary.csv"

_IN_FLIGHT = 3  # one reads, one computes and one writes
_LARGE_BYTES = 2**27  # a series with more on disk is held alone: reading ahead would save little of its time
_ENDINGS: dict[Role, str] = {"image": "", "phase": "_phase", "noise_map": "_sigma", "residual": "_residual"}


def plan_jobs(sources: Sequence[Path], phases: Sequence[Path], template: Job, suffix: str | None) -> list[list[Job]]:
    """A job for each source, grouped by series. The outputs of `template` are the folders for theirs."""
    folders = {role: template.outputs[role] for role in _ENDINGS if role in template.outputs}
    for folder in folders.values():
        if folder.is_file() or (split_suffix(folder)[1] and not folder.is_dir()):
            raise InputError(f"{folder}: a folder is needed here, since the outputs are named after the inputs")
    if suffix:
        paths_written(Path(f"NAME{suffix}"))
    jobs, phase_of = [], dict(zip(sources, phases, strict=bool(phases)))
    for source, stem in distinct_stems(sources).items():
        form = format_of(source)
        ending = suffix or (split_suffix(source)[1] if form.writer else ".nii.gz")
        outputs = {role: folder / f"{stem}{_ENDINGS[role]}{ending}" for role, folder in folders.items()}
        if form is DICOM and not suffix:
            outputs["image"] = folders["image"] / f"{stem}_denoised"
        jobs.append(replace(template, source=source, outputs=outputs, phase=phase_of.get(source)))
    return [jobs] if template.settings.together else [[job] for job in jobs]


@dataclass(frozen=True)
class Batch:
    summary: Path
    report: Path | None = None  # the index; each scan's page goes in a folder beside it
    scheduler: str | None = None  # Dask's address

    def run(self, groups: list[list[Job]], progress: Progress, failures: Sequence[Outcome] = ()) -> list[Outcome]:
        """Each group is one series. One that fails does not stop the others. `failures` are inputs with no job."""
        if not groups:
            raise InputError(failures[0].message)
        first = groups[0][0]
        first.settings.load_models("cpu" if self.scheduler else None)
        sources = [path for jobs in groups for job in jobs for path in (job.source, job.phase) if path]
        writers, own = self._tables()
        tables = partial(Outputs, [*first.settings.files(), *sources], first.force, own, make_folders=True)
        with tables() as trial:
            trial.claim(self.summary, self.report)
        prefix = f"{DRAFT_PREFIX}{secrets.token_hex(4)}-"
        groups = [[self._prepare(job, prefix) for job in jobs] for jobs in groups]
        targets = [path for jobs in groups for job in jobs for path in job.outputs.values()]
        read = set(map(real_path, sources))
        if clash := next((path for path in targets if real_path(path) in read), None):
            raise InputError(f"{clash}: an output cannot be an input")
        folders = {path if path.is_dir() else path.parent for path in targets}
        with tables() as outputs:
            for folder in folders:  # or a job that fails could remove one that another is about to use
                outputs.make_folder(folder)
            outcomes = [*failures, *(outcome for some in self._execute(groups, folders, progress) for outcome in some)]
            for path, writer in writers.items():
                if not (path.exists() and _was_refused(outcomes)):
                    outputs.claim(path)
                    outputs.write(path, partial(writer, outcomes))
        return outcomes

    def _tables(self) -> tuple[dict[Path, Callable[[list[Outcome], Path], None]], list[Path]]:
        """The writers of the summary and the index, and those of their files that need no --force."""
        writers, own = {self.summary: _write_summary}, [self.summary]
        if report := self.report:
            from riciannet.workflows.report import is_index, write_index  # most runs make none

            writers[report] = lambda outcomes, path: write_index(outcomes, report.parent, path)
            own += [report] * is_index(report)
        return dict(writers), own

    def _prepare(self, job: Job, draft_prefix: str) -> Job:
        outputs = dict(job.outputs)
        if self.report:
            outputs["report"] = self.report.with_name(f"{self.report.stem}_scans") / f"{outputs['image'].name}.html"
        return replace(job, outputs=outputs, in_batch=True, draft_prefix=draft_prefix)

    def _execute(self, groups: list[list[Job]], folders: set[Path], progress: Progress) -> list[list[Outcome]]:
        if not self.scheduler:
            return _run_here(groups, progress)
        from riciannet.workflows.cluster import run_on_cluster

        outcomes = run_on_cluster(attempt, groups, self.scheduler, progress)
        for folder in folders:  # a worker that died could not remove its drafts
            for drafts in folder.glob(f"{groups[0][0].draft_prefix}*"):
                shutil.rmtree(drafts, ignore_errors=True)
        return outcomes


def attempt(jobs: Sequence[Job], *others: Any) -> list[Outcome]:
    try:
        return run_jobs(jobs, *others)
    except Exception as error:
        return [Outcome.failure(job.source, error, others=jobs) for job in jobs]


def _run_here(groups: list[list[Job]], progress: Progress) -> list[list[Outcome]]:
    turn, stopped = threading.Lock(), threading.Event()

    def run(jobs: list[Job]) -> list[Outcome]:
        done = 0.0

        def advance(share: float) -> None:
            nonlocal done
            if stopped.is_set():
                raise KeyboardInterrupt
            done += share
            progress(share / len(groups))

        outcomes = attempt(jobs, advance, turn)
        progress(max(1 - done, 0) / len(groups))
        return outcomes

    with ThreadPoolExecutor(1 if any(map(_is_large, groups)) else _IN_FLIGHT) as pool:
        try:
            return list(pool.map(run, groups))
        finally:
            stopped.set()


def _is_large(jobs: list[Job]) -> bool:
    try:
        paths = (path for job in jobs for path in (walk(job.source) if job.source.is_dir() else [job.source]))
        return sum(path.stat().st_size for path in paths) > _LARGE_BYTES
    except OSError:  # its job reports that
        return False


def _was_refused(outcomes: list[Outcome]) -> bool:
    """Such a run changed no result, so the earlier summary and index still tell the truth."""
    statuses = {outcome.status for outcome in outcomes}
    return "denoised" not in statuses and ("up to date" not in statuses or any(one.is_refused for one in outcomes))


def _write_summary(outcomes: list[Outcome], path: Path) -> None:
    write_csv([_row(outcome) for outcome in outcomes], path)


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
