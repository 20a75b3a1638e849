from pathlib import Path

import pytest

from riciannet import InputError
from riciannet.training.recipe import load_recipe

RECIPE = 'network = "compact"\nstages = [{ channels = 8, blocks = 1 }]\n[[phases]]\nsteps = 3\n'


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[2] / "recipes").glob("*.toml")), ids=lambda path: path.name
)
def test_shipped_recipes_load_and_give_credit(path):
    assert load_recipe(path).credits


@pytest.mark.parametrize(
    "text, cause",
    [
        (RECIPE + "learning_rat = 1", r"unknown key 'phases\[1\].learning_rat'; did you mean 'learning_rate'"),
        ("colour = 1\n" + RECIPE, "unknown key 'colour'"),
        (RECIPE.replace("blocks = 1", "blocks = 1, width = 2"), r"unknown key 'stages\[1\].width'"),
        (RECIPE.replace(", blocks = 1", ""), r"missing key 'stages\[1\].blocks'"),
        (RECIPE + 'batch = "4"', "batch' must be of type int"),
        (RECIPE + "batch = true", "batch' must be of type int"),
        (RECIPE + "learning_rate = nan", "learning_rate' must be from"),
        (RECIPE.replace("blocks = 1", "blocks = 1, non_local = true"), "only the last of several"),
        (RECIPE.replace("}]", "}, { channels = 8, blocks = 4, non_local = true }]"), "from 1 to 3"),
        (RECIPE.replace("}]", "}, { channels = 8, blocks = 2, non_local = true, rank = 4 }]"), "does not apply"),
        (RECIPE + "stages = 2", "but there are 1"),
        (RECIPE.replace("steps = 3", ""), "needs 'steps' or 'minutes'"),
        (RECIPE.replace("compact", "huge"), "must be one of"),
        (RECIPE + "batch = ", "recipe.toml: Invalid value"),
    ],
)
def test_mistakes_are_named(tmp_path, text, cause):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_recipe(tmp_path / "recipe.toml")


def test_a_recipe_saved_by_notepad_is_the_same(tmp_path):
    (tmp_path / "plain.toml").write_text(RECIPE)
    (tmp_path / "windows.toml").write_text(RECIPE, encoding="utf-8-sig", newline="\r\n")
    assert load_recipe(tmp_path / "windows.toml") == load_recipe(tmp_path / "plain.toml")
