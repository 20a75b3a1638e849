"""Running jobs on a Dask cluster whose workers share our file system."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from riciannet.errors import InputError
from riciannet.runtime.workers import Progress
from riciannet.workflows.jobs import Job, Outcome


def run_on_cluster(
    attempt: Callable[[Sequence[Job]], list[Outcome]], groups: list[list[Job]], address: str, progress: Progress
) -> list[list[Outcome]]:
    """The scheduler gives a dead worker's group of jobs to another."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise InputError("--scheduler needs Dask: in a clone of riciannet, run pip install '.[cluster]'") from error

    try:
        client = Client(address, set_as_default=False)
    except ValueError as error:
        raise InputError(f"{address}: not the address of a Dask scheduler: {error}") from error
    with client:
        # Explicit keys, so that the scheduler's logs show no file names.
        futures = [
            client.submit(attempt, list(map(_portable, jobs)), key=f"denoise-{secrets.token_hex(8)}") for jobs in groups
        ]
        jobs_of, outcomes = dict(zip(futures, groups, strict=True)), {}
        for future in as_completed(futures, loop=client.loop):
            try:
                outcomes[future] = future.result()
            except Exception as error:  # it killed every worker that tried it, or a worker lacks riciannet
                outcomes[future] = [Outcome.failure(job.source, error) for job in jobs_of[future]]
            progress(1 / len(groups))
        return [outcomes[future] for future in futures]


def _portable(job: Job) -> Job:
    """Workers have their own working folder, and run a job in each of their threads."""
    model, estimator = job.settings.model_file, job.settings.estimator_file
    settings = replace(
        _absolute(job.settings),
        method=str(model.absolute()) if model else job.settings.method,
        estimator=str(estimator.absolute()) if estimator else job.settings.estimator,
        threads=job.settings.threads or 1,
    )
    outputs = {role: path.absolute() for role, path in job.outputs.items()}
    companions = {path.absolute(): content for path, content in job.companions.items()}
    return replace(_absolute(job), outputs=outputs, settings=settings, companions=companions)


def _absolute(record: Any) -> Any:
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return replace(record, **{name: value.absolute() for name, value in values.items() if isinstance(value, Path)})
