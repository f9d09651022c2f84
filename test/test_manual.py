"""The manual against the code. Other tests hold the nodes' tables and the reason codes to it."""

import re
from dataclasses import fields
from functools import cache
from pathlib import Path

import pytest

from deform_estimator.cli.main import COMMANDS, load_command
from deform_estimator.simulation.settings import StreamSettings

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
MANUAL = "\n".join(text for path, text in PAGES.items() if path.name != "CHANGELOG.md")
OPTION = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")


@cache
def options_of(command):
    """The spellings of each option."""
    declared = (each for each in load_command(command).params if each.param_type_name == "option")
    return [{*each.opts, *each.secondary_opts} for each in declared]


def test_the_table_of_commands_is_that_of_the_help():
    rows = re.findall(r"(?m)^\| \[`([a-z-]+)`\]\S+ \| (.*) \|$", PAGES[ROOT / "docs/commands.md"])
    assert rows == list(COMMANDS.items())


@pytest.mark.parametrize("command", COMMANDS)
def test_each_option_is_named_and_each_example_has_only_true_options(command):
    named = set(OPTION.findall(MANUAL))
    assert [spellings for spellings in options_of(command) if not spellings & named] == []
    examples = re.findall(rf"deform-estimator {command} ([^\n`#]*)", MANUAL.replace("\\\n", ""))
    assert set(OPTION.findall(" ".join(examples))) <= {"--help"}.union(*options_of(command))


def test_each_setting_of_the_simulator_is_named():
    named = re.findall(r"`(\w+)", PAGES[ROOT / "docs/simulator.md"])
    assert {setting.name for setting in fields(StreamSettings)} - {*named} == set()


def test_each_link_leads_to_a_file_and_a_heading():
    def headings(page):
        titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    broken = [
        f"{page.name}: {file}#{heading}"
        for page, text in PAGES.items()
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text)
        if not (target := page.parent / (file or page.name)).exists()
        or (heading and heading not in headings(target))
    ]
    assert broken == []
