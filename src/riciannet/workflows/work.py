"""Reading each series, denoising it or estimating its noise, and writing the drafts of its outputs."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from riciannet import __version__
from riciannet.api import Result, analyse
from riciannet.errors import InputError, NotMagnitudeError, blame
from riciannet.io import check_fit, read_on_grid, write_scan
from riciannet.pipeline.labels import load_magnitude
from riciannet.runtime.workers import Workers
from riciannet.scan import Scan
from riciannet.workflows.images import Images
from riciannet.workflows.jobs import Job, Outcome, Role
from riciannet.workflows.joined import Joined, joinable
from riciannet.workflows.outputs import Outputs, naming
from riciannet.workflows.pieces import Pair, Piece, members, must_join
from riciannet.workflows.plan import DERIVATION, Plan

if TYPE_CHECKING:
    from riciannet.workflows.report import Report

_PASSED_ON = ("method", "keep_bias", "threads", "device", "noise_model", "strength", "separately", "estimator")


class Work:
    """A scan that fails stops no other, unless the user joined them."""

    def __init__(
        self,
        plans: dict[Job, Plan],
        outputs: Outputs,
        requests: Callable[[], dict[Job, dict[str, Any]]],
        workers: Workers,
        turn: AbstractContextManager[Any],
    ) -> None:
        self.files = {job: plan.all_files() for job, plan in plans.items()}  # all that each job may write
        self._plans, self._outputs, self._requests, self._workers, self._turn = plans, outputs, requests, workers, turn
        self._settings, self._is_strict = next((job.settings, must_join(job)) for job in plans)
        self._outcomes: dict[Piece, Outcome] = {}
        self._errors: list[InputError] = []
        self._reports: dict[Job, Report] = {}
        self._for_dicom: dict[tuple[Job, Hashable], list[Scan]] = defaultdict(list)

    def finish(self, pieces: list[Piece], series: list[list[Pair]]) -> dict[Job, list[Outcome]]:
        self._refuse_unused([piece for piece in pieces if piece.is_own and not self._plans[piece.job].own])
        for number, pairs in enumerate(series, 1):
            self._do(pairs, self._workers.part(1 / len(series)))
            self._write_dicom(waiting=[piece for later in series[number:] for piece in members(later)])
        self._is_strict, own = False, [piece for piece in pieces if piece.is_own]
        self._refuse_unused(own)
        done = {piece.job for piece in own if self._outcomes[piece].status == "denoised"}
        if not done:
            raise min(self._errors, key=lambda error: isinstance(error, NotMagnitudeError))
        outcomes = defaultdict(list)
        for piece in own:
            outcome = self._outcomes[piece]
            outcomes[piece.job].append(outcome if piece.job in done else replace(outcome, status="failed"))
        for job in done:
            for path, content in job.companions.items():
                self._outputs.write(path, partial(Path.write_bytes, data=content))
        for job, report in self._reports.items():
            self._outputs.write(job.outputs["report"], report.write)
        return outcomes

    @contextmanager
    def _attempt(self, *pieces: Piece) -> Iterator[None]:
        """Bad input fails just these pieces."""
        try:
            yield
        except InputError as error:
            if self._is_strict:
                raise
            self._errors.append(type(error)(*error.args))  # a traceback would hold on to the voxels
            self._outcomes |= {piece: Outcome.failure(piece.job.source, error, piece.entry.name) for piece in pieces}

    def _refuse_unused(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            if piece not in self._outcomes:
                with self._attempt(piece):
                    load_magnitude(piece.entry)  # which says what it is instead

    def _do(self, planned: list[Pair], workers: Workers) -> None:
        start, scans = time.perf_counter(), {}
        for piece in members(planned):
            with self._attempt(piece):
                scans[piece] = self._load(piece)
        groups = [planned] if self._is_strict else joinable(planned, scans)
        for pairs in groups:
            with self._attempt(*members(pairs)):
                joined = Joined(pairs, scans)
                whole, options = self._analyse(pairs, joined, workers.part(1 / len(groups)))
            for number, pair in enumerate(pairs if pairs[0].lead not in self._outcomes else []):
                share = partial(joined.share, number)
                result = Result(**{field.name: share(getattr(whole, field.name)) for field in fields(Result)})
                with self._attempt(*members([pair])), blame(pair.lead.entry.title):
                    if all(volume.skipped for volume in result.noise):
                        raise NotMagnitudeError(result.noise[0].skipped)
                if pair.lead not in self._outcomes:
                    partner = scans[pair.partner] if pair.partner else None
                    verdict = self._judge(pair.lead.job, share(joined.scan), result, options, share)
                    images = Images(self._settings, joined, result, scans[pair.lead], partner)
                    self._conclude(pair, images, verdict)
        for piece in scans.keys() & self._outcomes.keys():
            self._outcomes[piece] = replace(self._outcomes[piece], seconds=(time.perf_counter() - start) / len(scans))

    def _load(self, piece: Piece) -> Scan:
        plan, settings = self._plans[piece.job], self._settings
        allow_real = piece.part == "real" or settings.is_real_allowed
        scan = load_magnitude(piece.entry, allow_real) if piece in plan.leads else piece.entry.load()
        image = scan if settings.keeps_complex else scan.with_voxels(scan.voxels)
        for role, path in plan.files(piece).items():
            self._claim_companions(piece, role, image if role == "image" else scan.with_map(scan.voxels), path)
        return scan

    def _dtype(self, piece: Piece, role: Role) -> str | None:
        """Maps keep their precision, and a phase its sign."""
        return self._settings.dtype if role == "image" and piece in self._plans[piece.job].leads else None

    def _claim_companions(self, piece: Piece, role: Role, scan: Scan, path: Path) -> None:
        """Those that the job brings itself take their place."""
        files = self.files[piece.job]
        further = [file for file in check_fit(scan, path, self._dtype(piece, role)) if file not in files]
        self._outputs.claim(*further)
        files += further

    def _analyse(self, pairs: list[Pair], joined: Joined, workers: Workers) -> tuple[Result, dict[str, Any]]:
        scan, settings, roles = joined.scan, self._settings, {role for lead, _ in pairs for role in lead.job.outputs}
        options: dict[str, Any] = {
            **{name: getattr(settings, name) for name in _PASSED_ON},
            "sigma": read_on_grid(settings.sigma, scan) if isinstance(settings.sigma, Path) else settings.sigma,
            "mask": settings.mask and read_on_grid(settings.mask, scan),
            "phase": joined.phase,
        }
        if settings.takes_signed and (scan.labels[0].part == "real" or np.nanmin(scan.voxels) < 0):
            options["noise_model"] = "gaussian"
        if settings.keeps_complex and scan.phase is not None:
            options["keep_bias"] = False
        has_partners = any(plan.partners for plan in self._plans.values())  # then this series is just one without
        with self._turn, blame(pairs[0].lead.entry.title):
            if "phase" in roles and scan.phase is None and not has_partners:
                raise InputError("it has no phase to write: it is not complex, and --phase gives none")
            wants_map = bool(roles & {"noise_map", "report"})
            return analyse(scan, **options, sigma_map=wants_map, skip_others=True, progress=workers.advance), options

    def _judge(
        self, job: Job, scan: Scan, result: Result, options: dict[str, Any], share: Callable[[Any], Any]
    ) -> dict[str, Any] | None:
        if "report" not in job.outputs:
            return None
        from riciannet.workflows.report import Report  # most runs make none

        if job not in self._reports:
            self._reports[job] = Report(self._requests()[job], len(self._plans[job].leads))
        with self._turn:
            return self._reports[job].add(scan, result, {name: share(value) for name, value in options.items()})

    def _conclude(self, pair: Pair, images: Images, verdict: dict[str, Any] | None) -> None:
        lead, partner = pair
        noise = images.result.noise
        self._outcomes[lead] = replace(
            self._write(lead, images.of_lead),
            message="; ".join(f"{lead.job.source}: unchanged {volume.skipped}" for volume in noise if volume.skipped),
            noise=[asdict(volume) for volume in noise],
            verdict=verdict,
            report=str(lead.job.outputs.get("report", "")),
        )
        if partner and partner.is_own:
            outcome = self._write(partner, lambda _: images.of_partner())
            phase_out = self._plans[lead.job].files(lead).get("phase", "")
            self._outcomes[partner] = replace(outcome, output=outcome.output or str(phase_out))

    def _write(self, piece: Piece, image_of: Callable[[Any], Scan | None]) -> Outcome:
        job, plan = piece.job, self._plans[piece.job]
        if plan.writes_dicom and (image := image_of("image")):
            self._for_dicom[job, piece.entry.series].append(image)
        paths = plan.files(piece)
        for role, path in paths.items():
            if image := image_of(role):
                self._claim_companions(piece, role, image, path)
                self._outputs.write(path, partial(write_scan, image, dtype=self._dtype(piece, role)))
        output = job.outputs["image"] if plan.writes_dicom else paths.get("image") or paths.get("noise_map")
        return Outcome(str(job.source), "denoised", piece.entry.name, str(output or ""))

    def _write_dicom(self, waiting: list[Piece]) -> None:
        """The scans of one DICOM series may share files, so they are written when the last is done."""
        for job, series in self._for_dicom.keys() - {(piece.job, piece.entry.series) for piece in waiting}:
            from riciannet.io.dicom.writer import write_series  # pydicom is slow to import

            drafts = {source: self._outputs.draft(target) for source, target in self._plans[job].dicom_files.items()}
            with naming(job.outputs["image"]):
                write_series(self._for_dicom.pop((job, series)), drafts, f"{DERIVATION} {__version__}")
