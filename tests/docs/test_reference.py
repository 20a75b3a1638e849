"""docs/reference.md names just what the commands and the package offer."""

import dataclasses
import importlib
import inspect
import re
import tomllib
from pathlib import Path

import pytest

import riciannet
from riciannet.cli import COMMANDS

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
SECTIONS = dict(part.split("\n", 1) for part in (ROOT / "docs/reference.md").read_text("utf-8").split("\n## ")[1:])
LINES = [
    *(f"riciannet {module.__name__.rpartition('.')[2]}" for module in COMMANDS),
    *(script for script in PROJECT["scripts"] if script != "riciannet"),
]


def flags(texts):
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(texts)))


def first_column(section):
    return re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)


def names(section):
    return [cell.strip("`") for cell in first_column(section)]


def shared(section):
    return flags(re.findall(r"^Shared: [^.]*", section, re.MULTILINE))


def test_each_command_and_public_name_has_a_section():
    wanted = {*LINES, *(f"riciannet.{name}" for name in riciannet.__all__)}
    assert {title for title in SECTIONS if title.startswith("riciannet")} == wanted


@pytest.mark.parametrize("line", LINES)
def test_a_commands_section_has_the_options_of_its_help(line, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    script, *command = line.split()
    with pytest.raises(SystemExit):
        importlib.import_module(PROJECT["scripts"][script].partition(":")[0]).main([*command, "--help"])
    offered = flags(re.findall(r"^  (-.*?)(?:  |$)", capsys.readouterr().out, re.MULTILINE))
    spelt_twice = {flag for flag in offered if flag[1:] in offered}
    assert flags(first_column(SECTIONS[line])) | shared(SECTIONS[line]) == offered - spelt_twice - {
        "-h",
        "--help",
        "-help",
    }


def test_the_shared_options_are_those_that_the_commands_refer_to():
    assert flags(first_column(SECTIONS["Shared options"])) == set().union(*map(shared, SECTIONS.values()))


@pytest.mark.parametrize("name", [name for name in riciannet.__all__ if name.islower()])
def test_a_function_has_its_signature_and_each_argument_a_meaning(name):
    section, scope = SECTIONS[f"riciannet.{name}"], {}
    exec(f"def {re.search(rf'(?s){name}[(].*?[)]', section)[0]}: ...", scope)
    printed, real = (
        [(one.name, one.kind, one.default) for one in inspect.signature(function).parameters.values()]
        for function in (scope[name], getattr(riciannet, name))
    )
    assert printed == real
    options = (flag[2:].replace("-", "_") for flag in flags(first_column(SECTIONS["Shared options"])))
    explained = {*options, *names(SECTIONS["riciannet.denoise"]), *names(section)}
    assert set(names(section)) <= {argument for argument, *_ in real} <= explained


@pytest.mark.parametrize("name", ["Result", "NoiseSummary"])
def test_a_record_has_its_fields(name):
    wanted = [field.name for field in dataclasses.fields(getattr(riciannet, name))]
    assert names(SECTIONS[f"riciannet.{name}"]) == wanted


def test_the_citation_gives_this_version():
    assert PROJECT["version"] == riciannet.__version__
    assert f"\nversion: {riciannet.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
