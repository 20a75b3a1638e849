"""Imports point one way, as the map in docs/development.md lists the parts."""

import ast
import re
from pathlib import Path

import pytest

import riciannet

SOURCE = Path(riciannet.__file__).parent
PAGE = (Path(__file__).parents[1] / "docs/development.md").read_text("utf-8")
PARTS = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", PAGE, re.MULTILINE)


def imported_by(part):
    for path in [*SOURCE.glob(f"{part}.py"), *SOURCE.glob(f"{part}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((prefix + alias.name).removeprefix("riciannet.").split(".")[0] for alias in node.names)


def test_the_map_has_every_folder():
    assert {path.parent.name for path in SOURCE.glob("*/__init__.py")} <= set(PARTS)


@pytest.mark.parametrize("part", PARTS)
def test_a_part_imports_none_above_it(part):
    barred = PARTS[: PARTS.index(part)] + ["torch"] * (part not in ("training", "networks"))
    assert not set(imported_by(part)) & set(barred)
