"""The paper's figures, from the shipped weights: python benchmarks/paper_figures.py. It needs torch."""

import numpy as np
import torch
from data import find
from matplotlib.figure import Figure
from measure import TINY
from publish import publish_figure, publish_table
from scipy import stats

from riciannet.evaluation.comparison import Comparison
from riciannet.evaluation.figures import side_by_side
from riciannet.io import read_scan
from riciannet.physics.simulation import add_noise
from riciannet.runtime.model_file import ModelFile, find_model
from riciannet.training.recipe import parse_recipe
from riciannet.training.tasks import build_task

SLICE, PERCENT = 4 if TINY else 90, 9


def load_network():
    model = ModelFile.load(find_model("paper"), "paper")
    network = build_task(parse_recipe(model.runs[-1]["recipe"])).network
    network.load_state_dict({name: torch.tensor(array) for name, array in model.weights.items()})
    return network.eval()


def draw_network(network):
    figure = Figure(figsize=(10, 4), layout="constrained")
    skips = [[(0, 4)], [(1, 5), (1, 6), (0, 7)]]  # each adds the input of one layer to the output of another
    titles = "Subnetwork 1, in the pixel domain", "Subnetwork 2, in a feature domain"
    for axes, stage, title, sums in zip(figure.subplots(2), network.stages, titles, skips, strict=True):
        labels = []
        for module in stage.modules():
            if isinstance(module, torch.nn.Conv2d):
                side = module.kernel_size[0]
                labels.append(f"{side}×{side}\n{module.in_channels}→{module.out_channels}")
            elif isinstance(module, torch.nn.BatchNorm2d | torch.nn.ReLU):
                labels[-1] += "\nReLU" if isinstance(module, torch.nn.ReLU) else "\nBN"
        axes.annotate("", (len(labels) - 0.1, 0), (-0.8, 0), arrowprops={"arrowstyle": "->"})
        for place, label in enumerate(labels):
            colour = "lightsteelblue" if "ReLU" in label else "wheat"
            axes.text(place, 0, label, ha="center", va="center", bbox={"boxstyle": "round", "facecolor": colour})
        for number, (first, last) in enumerate(sums):
            height = 0.6 + 0.15 * number
            axes.plot([first - 0.5, first - 0.5, last + 0.5, last + 0.5], [0, height, height, 0], "k", linewidth=0.8)
            axes.text(last + 0.5, 0, "+", ha="center", va="center", bbox={"boxstyle": "circle,pad=0.1", "fc": "white"})
        axes.set(xlim=(-0.9, 8), ylim=(-0.6, 1), title=title)
        axes.set_axis_off()
    return figure


def draw_distributions(clean, peak):
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    image, theory = figure.subplots(1, 2)
    for percent in (1, 3, 9, 15):
        noisy = add_noise(clean, percent / 100 * peak)
        image.hist(noisy.ravel(), 128, range=(0, peak), density=True, histtype="step", label=f"{percent}% noise")
    magnitudes = np.linspace(0, 9, 300)
    for snr in (0, 1, 2, 5):
        theory.plot(magnitudes, stats.rice.pdf(magnitudes, snr), label=f"signal = {snr}σ")
    image.set(xlabel="Magnitude in one T1 slice", ylabel="Density", ylim=(0, 0.025))
    theory.set(xlabel="Magnitude of one pixel (σ)")
    image.legend()
    theory.legend()
    return figure


def draw_comparison(scan, peak):
    results = Comparison(["unlm", "bm3d-nide-vst", "paper"], given_sigma=True).run(scan, peak, PERCENT)
    panels = [(f"{score.method}\n{score.psnr:.2f} dB", image) for score, image in results]
    return side_by_side(scan.voxels, panels, PERCENT / 100 * peak)


@torch.no_grad()
def draw_removed(network, clean, peak):
    """Over tissue, since in air the first subnetwork also removes the floor."""
    snr = clean / (PERCENT / 100 * peak)
    steps = [torch.from_numpy(add_noise(snr, 1))[None, None]]
    for stage in network.stages:
        steps.append(stage(steps[-1]))
    figure, rows = Figure(figsize=(10, 3.2), layout="constrained"), []
    for number, axes in enumerate(figure.subplots(1, 2)):
        removed = (steps[number] - steps[number + 1])[0, 0].numpy()[snr > 2]
        rows.append([f"subnetwork {number + 1}", removed.std(), stats.kurtosis(removed)])
        grid = removed.mean() + removed.std() * np.linspace(-6, 6, 81)
        axes.hist(removed, grid, density=True, log=True, color="lightsteelblue")
        axes.set(xlabel=f"Removed by subnetwork {number + 1} (σ)", ylabel="Density", ylim=axes.get_ylim())
        for name, family in (("Gaussian", stats.norm), ("Laplacian", stats.laplace)):
            axes.plot(grid, family.pdf(grid, *family.fit(removed)), label=name)
        axes.legend()
    publish_table("paper.md", "removed", ["Removed by", "Standard deviation (σ)", "Excess kurtosis"], rows)
    return figure


if __name__ == "__main__":
    head, network = read_scan(find("benchmark/brainweb_t1")[0]), load_network()
    peak, scan = float(head.voxels.max()), head.with_voxels(head.voxels[:, :, SLICE])
    publish_figure("paper-network.png", draw_network(network))
    publish_figure("paper-distributions.png", draw_distributions(scan.voxels, peak))
    publish_figure("paper-comparison.png", draw_comparison(scan, peak))
    publish_figure("paper-removed.png", draw_removed(network, scan.voxels, peak))
