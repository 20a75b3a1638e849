"""What a paper should say of a run, and the command that repeats it."""

from collections.abc import Iterator
from statistics import median
from typing import Any

import numpy as np

from riciannet import __version__
from riciannet.evaluation.assessment import Assessment
from riciannet.workflows.jobs import Settings


def methods_text(request: dict[str, Any], assessment: Assessment) -> str:
    return " ".join([*_on_method(request, assessment), *_on_noise(request, assessment)])


def command_of(request: dict[str, Any], device: str) -> tuple[str, dict[str, str]]:
    """The command, and the SHA-256 of each file for which it has a placeholder."""
    words, files = ["riciannet denoise INPUT -o OUTPUT"], {"INPUT": request["input_sha256"]}
    for name, value in (request["settings"] | {"device": device}).items():
        if value == getattr(Settings, name, None):
            continue
        if value == "model file":
            value, files["MODEL"] = "MODEL", request["model_sha256"]
        elif isinstance(value, dict):
            value, files[name.upper()] = name.upper(), value["sha256"]
        words.append(f"--{name.replace('_', '-')}" + ("" if value is True else f" {value}"))
    return " ".join(words), files


def _on_method(request: dict[str, Any], assessment: Assessment) -> Iterator[str]:
    name, options = request["settings"]["method"], assessment.options
    method = "a custom model" if name == "model file" else f"its method “{name}”"
    model = f" (model SHA-256 {request['model_sha256']})" if request["model_sha256"] else ""
    yield f"The images were denoised with RicianNet {__version__}, using {method}{model}."
    if (count := len(assessment.verdicts)) > 1:
        yield f"The {count} volumes were denoised {'separately' if options.get('separately', True) else 'jointly'}."
    if options["mask"] is not None:
        share = np.mean(np.abs(options["mask"]) > 0)
        yield f"Only voxels inside a mask ({share:.1%} of the image) were used and changed."
    if (strength := options.get("strength", 1)) < 1:
        yield f"The strength was {strength:g}: that share of the estimated noise was removed."


def _on_noise(request: dict[str, Any], assessment: Assessment) -> Iterator[str]:
    noise = [assessment.result.noise[number] for number in assessment.verdicts]
    sigmas, coils = sorted(volume.sigma for volume in noise), median(volume.coils for volume in noise)
    source = "estimated from the images"
    if assessment.sigma_given:
        found = median(assessment.found.noise[number].sigma for number in assessment.verdicts)
        source = "given" + " as a map" * isinstance(request["settings"]["sigma"], dict)
        source += f" (the estimate from the images was {found:.4g})" * assessment.estimated
    spread = f" ({sigmas[0]:.4g} to {sigmas[-1]:.4g} across volumes)" if sigmas[0] < sigmas[-1] else ""
    snr = median(volume.snr for volume in noise)
    yield f"The noise level σ was {source}."
    yield f"Its median in tissue was {median(sigmas):.4g}{spread}, at an SNR of {snr:.3g}."
    kind = "Gaussian" if not coils else "Rician" if coils == 1 else f"non-central chi with {coils:.3g} effective coils"
    correlation = ", ".join(f"{value:z.2f}" for value in np.median([volume.correlation for volume in noise], 0))
    yield f"The noise was modelled as {kind}, with a correlation between neighbours of {correlation} along the axes"
    yield f"(estimator SHA-256 {request['estimator_sha256']})."
    if coils:
        yield f"The noise floor was {'kept' if assessment.options['keep_bias'] else 'removed'}."
