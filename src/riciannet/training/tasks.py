"""The task that belongs to each kind of network."""

from riciannet.training.compact_task import CompactTask
from riciannet.training.estimator_task import EstimatorTask
from riciannet.training.recipe import Recipe

Task = CompactTask | EstimatorTask


def build_task(recipe: Recipe) -> Task:
    return CompactTask(recipe) if recipe.network == "compact" else EstimatorTask(recipe)
