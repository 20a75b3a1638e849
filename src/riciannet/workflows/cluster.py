"""Running jobs on a Dask cluster whose workers share our file system."""

import secrets
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from riciannet.errors import InputError
from riciannet.runtime.workers import Progress
from riciannet.workflows.jobs import Job, Outcome


def run_on_cluster(
    attempt: Callable[[Job], list[Outcome]], jobs: list[Job], address: str, progress: Progress
) -> list[list[Outcome]]:
    """The scheduler gives a dead worker's job to another."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise InputError("--scheduler needs Dask: in a clone of riciannet, run pip install '.[cluster]'") from error

    with Client(address, set_as_default=False) as client:
        # Explicit keys, so that the scheduler's logs show no file names.
        futures = [client.submit(attempt, _portable(job), key=f"denoise-{secrets.token_hex(8)}") for job in jobs]
        job_of, outcomes = dict(zip(futures, jobs, strict=True)), {}
        for future in as_completed(futures, loop=client.loop):
            try:
                outcomes[future] = future.result()
            except Exception as error:  # it killed every worker that tried it, or a worker lacks riciannet
                outcomes[future] = [Outcome.failure(job_of[future].source, error)]
            progress(1 / len(jobs))
        return [outcomes[future] for future in futures]


def _portable(job: Job) -> Job:
    """Workers have their own working folder, and run a job in each of their threads."""
    model = job.settings.model_file
    settings = replace(
        _absolute(job.settings),
        method=str(model.absolute()) if model else job.settings.method,
        threads=job.settings.threads or 1,
    )
    copies = {target.absolute(): source.absolute() for target, source in job.copies.items()}
    return replace(_absolute(job), settings=settings, copies=copies)


def _absolute(record: Any) -> Any:
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return replace(record, **{name: value.absolute() for name, value in values.items() if isinstance(value, Path)})
