"""Filling in the templates. Jinja escapes every value, so names stay text."""

from functools import cache
from pathlib import Path
from typing import Any

from riciannet import __version__
from riciannet.evaluation import verdict


def render(template: str, path: Path, **values: Any) -> None:
    page = _environment().get_template(template).stream(version=__version__, limits=verdict, **values)
    page.dump(str(path), "utf-8", "backslashreplace")


@cache
def _environment() -> Any:
    import jinja2  # most runs make no report

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["percent"] = lambda share: f"{round(100 * share, 1):zg}%"
    environment.filters["figure"] = lambda value: f"{float(f'{value:.3g}'):g}"
    return environment
