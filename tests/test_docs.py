"""The manual's links lead somewhere, and its commands have the options that it shows."""

import re
import shlex

import pytest
import typer

from salv.backend.cli import app
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors_of(page):
    titles = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title).strip().lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands(page):
    text, commands = page.read_text(), typer.main.get_command(app).commands
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{name}#{anchor}"
    for line in re.findall(r"(?:^|`)salv ([a-z][^`#\n]*)", text, re.MULTILINE):
        name, *words = shlex.split(re.sub(r"[][]", "", line))
        options = {"--help", *(own for each in commands[name].params for own in (*each.opts, *each.secondary_opts))}
        assert {word for word in words if word.startswith("--")} <= options, line
