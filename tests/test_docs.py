"""The manual's examples run, and it names everything there is."""

import doctest
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from stream_som import Segmenter
from stream_som.logs.requests import Skip
from stream_som.service.http.metrics import registry_for
from stream_som.service.status import Status
from stream_som.settings import Settings
from tests.support import QUICK, ROOT, site_lines

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def text_of(name):
    return (ROOT / "docs" / name).read_text()


@pytest.mark.parametrize("name", ["python.md", "messages.md"])
def test_python_examples(name):
    failed, tried = doctest.testfile(str(ROOT / "docs" / name), module_relative=False)
    assert tried > failed == 0


def test_the_tutorial(tmp_path):
    """Each line shown after a command must be somewhere in its output."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    steps = "".join(blocks(ROOT / "docs/tutorial.md", "console")).split("$ ")[1:]
    assert len(steps) >= 10
    for command, *shown in map(str.splitlines, steps):
        output = subprocess.check_output(
            command, shell=True, cwd=tmp_path, env=environment, text=True
        )
        assert [text for text in shown if text not in output] == [], command


def test_settings_examples_are_accepted():
    examples = [tomllib.loads(text) for page in PAGES for text in blocks(page, "toml")]
    assert len(examples) >= 4
    assert all(Segmenter(example).engine.settings != Settings() for example in examples)


def test_every_setting_reason_and_metric_is_documented():
    segmenter, status = Segmenter(QUICK), Status(60)
    segmenter.process(site_lines(3000))
    status.own(segmenter.engine)
    families = [f for f in registry_for(status).collect() if f.name.startswith("stream_som_")]
    manual = "".join(page.read_text() for page in PAGES)
    for text, names in {
        manual: [*Settings().flat(), *(skip.name.lower() for skip in Skip if skip)],
        text_of("operations.md"): [
            f.name.removeprefix("stream_som_") + "_total" * (f.type == "counter") for f in families
        ],
    }.items():
        assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in file.read_text().lower(), anchor
