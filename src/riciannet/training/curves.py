"""The picture of a run's progress."""

from pathlib import Path

from riciannet.atomic import atomic_path
from riciannet.evaluation.plotting import Figure


def plot_curves(curves: list[dict[str, float]], score_name: str, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    losses, scores = figure.subplots(1, 2)
    steps = [point["step"] for point in curves]
    for axes, key, label in ((losses, "loss", "training"), (losses, "validation_loss", "validation")):
        axes.plot(steps, [point[key] for point in curves], ".-", label=label)
    scores.plot(steps, [point["score"] for point in curves], ".-", color="C1")
    losses.set(xlabel="step", ylabel="loss")
    losses.legend()
    scores.set(xlabel="step", ylabel=f"validation {score_name}")
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=110)
