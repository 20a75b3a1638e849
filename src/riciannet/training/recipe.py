"""A recipe: the TOML file that says which network to train, on what and for how long."""

import dataclasses
import difflib
import math
import tomllib
import typing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from riciannet.errors import InputError


def _between(low: float, high: float = math.inf, **default: Any) -> Any:
    return field(metadata={"range": (low, high)}, **default)


@dataclass(frozen=True)
class Stage:
    channels: int = _between(2, 1024)
    blocks: int = _between(1, 64)
    non_local: bool = False  # for the compact network's last stage; a block then doubles its reach
    coarse_blocks: int = _between(0, 64, default=0)  # for the compact network: further ones at half the resolution
    rank: int = _between(2, 1024, default=0)  # for the compact network: the channels between a block's filters
    # The rest belong to the paper's network, in which a block is one layer.
    kernel: int = _between(1, 15, default=7)
    batch_norm: bool = False
    features: int = _between(0, 1024, default=0)  # 0 for the pixel domain


@dataclass(frozen=True)
class Samples:
    lowest_noise: float = _between(1e-6, 1, default=0.004)
    highest_noise: float = _between(1e-6, 1, default=0.3)
    scan_share: float = _between(0, 1, default=0.35)
    recast_share: float = _between(0, 1, default=0.0)  # of the patches from scans
    hard_share: float = _between(0, 0.3, default=0.0)  # each of test objects, porous tissue and coarse voxels
    signed_share: float = _between(0, 1, default=0.0)  # of images with Gaussian noise, such as a series' components
    size: int = _between(16, 256, default=32)
    reuse: int = _between(1, 16, default=1)
    held_out_slices: list[int] = field(default_factory=list)  # the first and the last; for the paper's network


@dataclass(frozen=True)
class Phase:
    steps: int = _between(1, default=0)
    minutes: float = _between(1e-3, default=0.0)
    stages: int = _between(1, default=0)  # how many of them train; all by default
    batch: int = _between(1, 4096, default=4)
    learning_rate: float = _between(0, 1, default=0.003)
    decay: float = _between(1e-3, 1, default=0.7)  # the last part of the phase, in which the rate falls to zero
    frozen: float = _between(0, 1, default=0.0)  # the last part, in which a network computes as it will in use

    def progress(self, steps: int, seconds: float) -> float:
        """The share that is done, by whichever of its limits is nearer."""
        return max(steps / (self.steps or math.inf), seconds / (60 * self.minutes or math.inf))


@dataclass(frozen=True)
class Recipe:
    network: Literal["compact", "estimator", "paper"]
    stages: list[Stage]
    phases: list[Phase]
    samples: Samples = field(default_factory=Samples)
    optimiser: Literal["soap", "adam", "dct-adam"] = "soap"
    seed: int = _between(0, 2**32, default=0)
    bfloat16: bool = False  # for the arithmetic of training
    store_float16: bool = False  # for the weights in the model file
    teacher: str = ""  # the model file of a larger compact network, whose results are part of the target
    credits: list[str] = field(default_factory=list)


def load_recipe(path: Path) -> Recipe:
    try:
        return parse_recipe(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def parse_recipe(table: dict[str, Any]) -> Recipe:
    recipe: Recipe = _convert(table, Recipe, "")
    if not recipe.stages or not recipe.phases:
        raise InputError("a recipe needs at least one of 'stages' and of 'phases'")
    if recipe.network == "estimator" and len(recipe.stages) > 1:
        raise InputError("the estimator has one entry in 'stages'")
    for number, stage in enumerate(recipe.stages, 1):
        if stage.non_local and not (recipe.network == "compact" and 1 < number == len(recipe.stages)):
            raise InputError(f"'stages[{number}].non_local': only the last of several compact stages can be non-local")
        if stage.non_local and stage.rank:
            raise InputError(f"'stages[{number}].rank' does not apply to a non-local stage")
        if stage.non_local and stage.blocks > 3:  # more would reach far past the overlap of tiles
            raise InputError(f"'stages[{number}].blocks' must be from 1 to 3 in a non-local stage")
    shaped = any(stage.coarse_blocks or stage.rank for stage in recipe.stages)
    if recipe.network != "compact" and (recipe.teacher or shaped):
        raise InputError("'teacher', 'coarse_blocks' and 'rank' apply only to network 'compact'")
    if recipe.network != "paper":
        if recipe.samples.held_out_slices or any(
            stage != Stage(stage.channels, stage.blocks, stage.non_local, stage.coarse_blocks, stage.rank)
            for stage in recipe.stages
        ):
            raise InputError("'kernel', 'batch_norm', 'features' and 'held_out_slices' apply only to network 'paper'")
    elif any(stage.kernel % 2 == 0 or stage.blocks < 2 for stage in recipe.stages):
        raise InputError("each of the paper's 'stages' needs an odd 'kernel' and 2 or more 'blocks'")
    if (held_out := recipe.samples.held_out_slices) and (len(held_out) != 2 or held_out != sorted(held_out)):
        raise InputError("'samples.held_out_slices' needs the first slice and the last")
    if recipe.samples.lowest_noise > recipe.samples.highest_noise:
        raise InputError("'samples.lowest_noise' is above 'samples.highest_noise'")
    for number, phase in enumerate(recipe.phases, 1):
        if not phase.steps and not phase.minutes:
            raise InputError(f"'phases[{number}]' needs 'steps' or 'minutes'")
        if phase.stages > len(recipe.stages):
            raise InputError(f"'phases[{number}].stages' is {phase.stages}, but there are {len(recipe.stages)}")
    return recipe


def _convert(value: Any, kind: Any, name: str) -> Any:
    # Not a validation library: training must run where only torch and NumPy are installed.
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        if value not in arguments:
            raise InputError(f"'{name}' must be one of {', '.join(arguments)}, not {value!r}")
        return value
    wanted = dict if dataclasses.is_dataclass(kind) else origin or kind
    if type(value) is not wanted and (type(value), wanted) != (int, float):
        raise InputError(f"'{name}' must be of type {'table' if wanted is dict else wanted.__name__}, not {value!r}")
    if wanted is list:
        return [_convert(item, arguments[0], f"{name}[{number}]") for number, item in enumerate(value, 1)]
    return _convert_table(value, kind, name and f"{name}.") if wanted is dict else value


def _convert_table(table: dict[str, Any], kind: Any, prefix: str) -> Any:
    fields = {entry.name: entry for entry in dataclasses.fields(kind)}
    values = {}
    for key, value in table.items():
        if key not in fields:
            hint = "".join(f"; did you mean '{match}'?" for match in difflib.get_close_matches(key, fields, 1))
            raise InputError(f"unknown key '{prefix}{key}'{hint}")
        entry = fields[key]
        values[key] = _convert(value, entry.type, prefix + key)
        if (limits := entry.metadata.get("range")) and value != entry.default and not limits[0] <= value <= limits[1]:
            raise InputError(f"'{prefix}{key}' must be from {limits[0]} to {limits[1]}, not {value}")
    for key, entry in fields.items():
        if key not in table and entry.default is entry.default_factory is dataclasses.MISSING:
            raise InputError(f"missing key '{prefix}{key}'")
    return kind(**values)
