"""What each kind of network learns."""

from collections.abc import Callable

from riciannet.training.recipe import Recipe
from riciannet.training.tasks.base import Task
from riciannet.training.tasks.compact import CompactTask
from riciannet.training.tasks.estimator import EstimatorTask
from riciannet.training.tasks.paper import PaperTask

_TASKS: dict[str, Callable[[Recipe], Task]] = {"compact": CompactTask, "estimator": EstimatorTask, "paper": PaperTask}


def build_task(recipe: Recipe) -> Task:
    return _TASKS[recipe.network](recipe)
