"""What a paper should say of a run, and the command that repeats it."""

import hashlib
from collections.abc import Iterator
from statistics import median
from typing import Any

import numpy as np

from riciannet import __version__
from riciannet.evaluation.assessment import Assessment
from riciannet.workflows.jobs import Settings

_MODELS = ("MODEL", "ESTIMATOR")  # whose hashes are not those of their files


def methods_text(request: dict[str, Any], assessment: Assessment) -> str:
    parts = _on_method, _on_series, _on_level, _on_noise_model
    return " ".join(sentence for part in parts for sentence in part(request, assessment))


def command_of(request: dict[str, Any], device: str) -> tuple[str, list[str]]:
    """The command, and what each of its placeholders stands for."""
    settings, digests = request["settings"] | {"device": device}, {"INPUT": request["input_sha256"]}
    several = _has_other_inputs(request)
    words = ["riciannet denoise INPUT" + "..." * several, "-o OUTPUT"]
    for name, value in (settings | {"together": several or settings.get("together", False)}).items():
        if value == getattr(Settings, name, None):
            continue
        if value == "model file":
            value, digests["MODEL"] = "MODEL", request["model_sha256"]
        elif isinstance(value, dict):
            digests[name.upper()] = value["sha256"]
            value = name.upper() + "..." * (several and name == "phase")
        elif isinstance(value, list):
            value = ",".join(map(str, value))
        words.append(f"--{name.replace('_', '-')}" + ("" if value is True else f" {value}"))
    notes = [
        f"{name} has {'graphs and weights with ' * (name in _MODELS)}the SHA-256 {digest}."
        for name, digest in digests.items()
    ]
    if several:
        notes.append(
            "The dots stand for the series' other files, in the same order; the hashes above are this scan's. "
            f"The whole series has the SHA-256 {request['series_sha256']}."
        )
    return " ".join(words), notes


def _has_other_inputs(request: dict[str, Any]) -> bool:
    """Whether the series holds more than this input and its phase. A BIDS run joins files without being told to."""
    phase = request["settings"].get("phase") or {"sha256": ""}
    alone = hashlib.sha256((request["input_sha256"] + phase["sha256"]).encode()).hexdigest()
    return request["series_sha256"] not in (None, alone)


def _on_method(request: dict[str, Any], assessment: Assessment) -> Iterator[str]:
    name, options = request["settings"]["method"], assessment.options
    method = "a custom model" if name == "model file" else f"its method “{name}”"
    model = f" (model SHA-256 {request['model_sha256']})" if request["model_sha256"] else ""
    yield f"The images were denoised with RicianNet {__version__}, using {method}{model}."
    if options["mask"] is not None:
        share = np.mean(np.abs(options["mask"]) > 0)
        yield f"Only voxels inside a mask ({share:.1%} of the image) were used and changed."
    if (strength := options.get("strength", 1)) < 1:
        yield f"The strength was {strength:g}: that share of the estimated noise was removed."


def _on_series(request: dict[str, Any], assessment: Assessment) -> Iterator[str]:
    count, settings = len(assessment.verdicts), request["settings"]
    if assessment.options.get("separately"):
        yield f"Each {f'of the {count} volumes' if count > 1 else 'volume'} was denoised separately."
    elif _has_other_inputs(request):
        yield "This scan and others on the same grid were processed together, as one series."
    elif settings.get("together"):
        yield "All the input's volumes were processed together, as one series."
    elif request["series_sha256"] and not settings.get("phase"):
        yield "The volumes and echoes of each acquisition were processed together, as one series."
    elif count > 1:
        yield f"The {count} volumes were processed together, as one series."
    if assessment.result.phase is not None:
        yield "The phase was supplied, and was denoised together with the magnitude."


def _on_level(request: dict[str, Any], assessment: Assessment) -> Iterator[str]:
    noise = [assessment.result.noise[number] for number in assessment.verdicts]
    sigmas, source = sorted(volume.sigma for volume in noise), "estimated from the images"
    if assessment.sigma_given:
        found = median(assessment.found.noise[number].sigma for number in assessment.verdicts)
        given = request["settings"]["sigma"]
        source = "given" + " as a map" * isinstance(given, dict) + " for each volume" * isinstance(given, list)
        source += f" (the estimate from the images was {found:.4g})" * assessment.estimated
    low, high = f"{sigmas[0]:.4g}", f"{sigmas[-1]:.4g}"
    spread = f" ({low} to {high} across volumes)" * (low != high)
    snr = median(volume.snr for volume in noise)
    yield f"The noise level σ was {source}."
    yield f"Its median in tissue was {median(sigmas):.4g}{spread}, at an SNR of {snr:.3g}."


def _on_noise_model(request: dict[str, Any], assessment: Assessment) -> Iterator[str]:
    noise = [assessment.result.noise[number] for number in assessment.verdicts]
    coils, options = median(volume.coils for volume in noise), assessment.options
    kind = "Gaussian" if not coils else "Rician" if coils == 1 else f"non-central chi with {coils:.3g} effective coils"
    choice = "chosen automatically" if options.get("noise_model", "auto") == "auto" else "specified"
    yield f"The noise model was {choice} as {kind}."
    if assessment.estimated:
        correlation = ", ".join(f"{value:z.2f}" for value in np.median([volume.correlation for volume in noise], 0))
        estimator = "the shipped" if options.get("estimator", "default") == "default" else "a custom"
        yield f"The correlation between neighbours was {correlation} along the axes,"
        yield f"according to {estimator} noise estimator (SHA-256 {request['estimator_sha256']})."
    if coils:
        yield f"The noise floor was {'kept' if options['keep_bias'] else 'removed'}."
