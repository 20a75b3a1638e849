"""Putting a benchmark's tables and figures into the docs, if PUBLISH is set."""

import os
import re
from pathlib import Path

import numpy as np

DOCS = Path(__file__).parents[1] / "docs"
PUBLISH = bool(os.environ.get("PUBLISH"))


def publish_table(page, name, header, rows):
    """Print the table, and put it in place of the one under the page's `<!-- table: NAME -->`."""
    cells = [[f"{cell:.2f}" if isinstance(cell, float | np.floating) else cell for cell in row] for row in rows]
    table = "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *cells])
    table = re.sub(r"(?<=[ *])-(?=\d)", "−", table)
    print(table, flush=True)
    path, mark = DOCS / page, f"<!-- table: {name} -->\n"
    before, after = path.read_text(encoding="utf-8").split(mark)
    if PUBLISH:
        path.write_text(before + mark + table + re.sub(r"\A(\|.*\n)*", "", after), encoding="utf-8")


def publish_figure(name, figure):
    if PUBLISH:
        figure.savefig(DOCS / "figures" / name, dpi=90, pil_kwargs={"optimize": True})


def bold_best(values, style="{:.2f}", merit=float):
    """A cell for each value, with the one of highest `merit` in bold. None gives an empty cell."""
    cells = ["" if value is None else style.format(value) for value in values]
    best = style.format(max((value for value in values if value is not None), key=merit))
    return [f"**{cell}**" if cell == best else cell for cell in cells]
