"""One input, or the inputs of one series: do what is not done yet, and put all the outputs in place together."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from riciannet.errors import ExistsError, InputError
from riciannet.runtime.workers import Progress, Workers
from riciannet.workflows.jobs import Job, Outcome
from riciannet.workflows.outputs import Outputs
from riciannet.workflows.pieces import Pair, Piece, find_pieces, find_series, members, must_join
from riciannet.workflows.plan import RECORD_SUFFIX, Plan, earlier_dicom_files
from riciannet.workflows.provenance import Record, describe_requests
from riciannet.workflows.work import Work


def run_jobs(
    jobs: Sequence[Job], progress: Progress | None = None, turn: AbstractContextManager[Any] | None = None
) -> list[Outcome]:
    """Return an outcome for each scan in the sources. If none can be done, raise the cause and write nothing.

    Several jobs are the pieces of one series, and share their settings. `turn` is held while computing, so that
    other jobs can read and write meanwhile.
    """
    first = jobs[0]
    first.settings.load_models()
    pieces, unreadable = _find_pieces(jobs)
    series = find_series(pieces)
    plans = {job: _plan(job, series) for job in dict.fromkeys(piece.job for piece in pieces)}
    records = {job: Record(plan.record, job) for job, plan in plans.items() if plan.record}
    with ThreadPoolExecutor(1) as pool:  # inputs are hashed beside the work, unless a record must be checked first
        is_joined = any(len(members(pairs)) > 1 for pairs in series)
        requests = pool.submit(lambda: describe_requests(pieces, is_joined) if records else {}).result
        earlier = {job: record for job, record in records.items() if record.stored}
        resumed = [
            one for job, one in earlier.items() if job.in_batch and not job.force and one.answers(requests()[job])
        ]
        if len(resumed) == len(plans) and all(record.is_complete() for record in resumed):
            return [*unreadable, *(outcome for record in resumed for outcome in record.stored["scans"])]
        replaceable = {path for record in resumed for path in record.intact} | {one.path for one in earlier.values()}
        makes_folders = first.in_batch or plans[pieces[0].job].dicom_folder is not None
        with Outputs(_protected(pieces), first.force, replaceable, makes_folders, first.draft_prefix) as outputs:
            try:
                outputs.claim(*(path for plan in plans.values() for path in plan.all_files()))
            except ExistsError as error:
                if not first.in_batch:
                    raise
                return [*unreadable, *(row for job in plans for row in _refusal(job, earlier.get(job), error))]
            work = Work(plans, outputs, requests, Workers(1, progress), turn or nullcontext())
            outcomes = work.finish(pieces, series)
            for job, record in records.items():
                if drafts := {
                    path: outputs.draft(path) for path in outputs.written(work.files[job]) if path != record.path
                }:
                    writer = partial(record.write, request=requests()[job], drafts=drafts, outcomes=outcomes[job])
                    # First, so that a job which is killed leaves no output that a rerun cannot account for.
                    outputs.write(record.path, writer, first=True)
                    outputs.supersede(_superseded(plans[job], record) if job.force else [])
    return [*unreadable, *(outcome for some in outcomes.values() for outcome in some)]


def _find_pieces(jobs: Sequence[Job]) -> tuple[list[Piece], list[Outcome]]:
    pieces, unreadable = [], []
    for job in jobs:
        try:
            pieces += find_pieces(job)
        except (InputError, OSError) as error:
            if len(jobs) == 1 or must_join(job):
                raise
            unreadable.append(Outcome.failure(job.source, error))
            if len(unreadable) == len(jobs):
                raise
    return pieces, unreadable


def _plan(job: Job, series: list[list[Pair]]) -> Plan:
    pairs = [pair for pairs in series for pair in pairs]
    leads = [lead for lead, _ in pairs if lead.job is job]
    return Plan(job, leads, [partner for _, partner in pairs if partner and partner.job is job])


def _protected(pieces: list[Piece]) -> list[Path]:
    """The files that no output may replace."""
    kept = [piece for piece in pieces if not (piece.job.in_place and piece.is_own)]
    companions = [path for job in {piece.job for piece in pieces} for path in job.beside_source()]
    return [*pieces[0].job.settings.files(), *companions, *(path for piece in kept for path in piece.entry.files)]


def _refusal(job: Job, record: Record | None, error: ExistsError) -> list[Outcome]:
    """The rows keep the figures and the page of the result that stays."""
    failure = Outcome.failure(job.source, error)
    kept = [scan for scan in record.stored["scans"] if scan.output] if record and record.is_complete() else []
    return [replace(scan, status="failed", message=failure.message, is_refused=True) for scan in kept] or [failure]


def _superseded(plan: Plan, record: Record) -> list[Path]:
    """What an earlier run wrote for this image. Left beside the new files, it could pass for a part of them."""
    if not plan.dicom_folder:
        return record.image_files()
    others = (Record(path, plan.job) for path in plan.dicom_folder.glob(f"*{RECORD_SUFFIX}"))
    own = [other.path for other in others if other.is_of_folder()]
    return [*earlier_dicom_files(plan.dicom_folder), *own]
