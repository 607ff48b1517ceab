"""The manual's examples run, and it names everything there is."""

import doctest
import re
import tomllib

import pytest

from devtools import tutorial
from stream_som import Segmenter
from stream_som.logs.requests import Skip
from stream_som.service.http.metrics import registry_for
from stream_som.service.lookup.replica import Replica
from stream_som.service.lookup.routes import Lookups
from stream_som.service.status import Status
from stream_som.settings import Settings
from stream_som.traffic.live import LiveRequests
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


def shape(line):
    """A line of output, without what a small change to the model would change."""
    for part, mark in (
        (r'(?<="visitor":")\w+|^"[0-9a-f]{16}"', "ID"),
        (r'(?<=X-Interests: ).+|\[\{"+segment.*\]', "INTERESTS"),
        (r"/[a-z]+( \+ /[a-z]+)*", "NAME"),
        (r"\d[\d,.]*", "0"),
    ):
        line = re.sub(part, mark, line)
    return line.split()


def test_the_tutorial(tmp_path, need):
    """`python -m devtools.tutorial` pastes today's output into the page."""
    need("curl")
    steps = tutorial.steps(tutorial.PAGE.read_text())
    assert len(steps) >= 10
    printed = tutorial.outputs([step.command for step in steps], tmp_path)
    for (command, shown), lines in zip(steps, printed, strict=True):
        shapes = [shape(line) for line in (*lines, tutorial.CUT)]
        assert [line for line in shown if shape(line) not in shapes] == [], command
        assert bool(shown) == bool(lines), command


def test_settings_examples_are_accepted():
    examples = [tomllib.loads(text) for page in PAGES for text in blocks(page, "toml")]
    assert len(examples) >= 4
    assert all(Segmenter(example).engine.settings != Settings() for example in examples)


def metric_names(collector):
    families = (f for f in collector.collect() if f.name.startswith("stream_som_"))
    return [f.name.removeprefix("stream_som_") + "_total" * (f.type == "counter") for f in families]


def test_every_setting_reason_and_metric_is_documented():
    segmenter, status = Segmenter(QUICK), Status(60)
    segmenter.process(site_lines(3000))
    status.own(segmenter.engine)
    replica = Replica(Settings())
    lookups = Lookups(replica, LiveRequests(Settings(), b"key"), "127.0.0.1")
    manual = "".join(page.read_text() for page in PAGES)
    for text, names in {
        manual: [*Settings().flat(), *(skip.name.lower() for skip in Skip if skip)],
        text_of("operations.md"): metric_names(registry_for(status)),
        text_of("lookups.md"): metric_names(replica) + metric_names(lookups),
    }.items():
        assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in file.read_text().lower(), anchor
