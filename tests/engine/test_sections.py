"""The sections that a summary lists, from log lines."""

import random

import pytest

from stream_som import Segmenter
from tests.support import QUICK, line


def visits(paths, count=1500, first=0, prefix=""):
    """Each of 90 visitors keeps to one of the paths, in which `{}` is a serial number."""
    chance = random.Random(first)
    return [
        prefix
        + line(
            paths[n % 90 % len(paths)].format(chance.randrange(10**4, 10**5)),
            at=n * 7,
            user=f"u{n % 90}",
        )
        for n in range(first, first + count)
    ]


def sections(lines, settings=None):
    segmenter = Segmenter(
        {**QUICK, "pages.repeat_minutes": 0, "bots.poller_beats": 0, **(settings or {})}
    )
    segmenter.process(lines)
    return set(segmenter.summary()["sections"])


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (
            ["/a/b/rockets/{}.html", "/a/b/moons/story-{}.html", "/c/{}"],
            {"/a/b/rockets", "/a/b/moons", "/c"},
        ),
        (
            ["/blog/2026/03/01/cakes/{}", "/blog/2025-11-30/bikes/{}"],
            {"/blog/cakes", "/blog/bikes"},
        ),
        (["/u/ann@example.org/inbox", "/u/192.0.2.1/photos"], {"/u/_/inbox", "/u/_/photos"}),
        (["/caf%C3%A9/{}", "/%D8%AE%D8%A8%D8%B1/{}"], {"/café", "/خبر"}),
    ],
)
def test_sections_are_found_with_no_settings(paths, expected):
    assert sections(visits(paths)) == expected


def test_hosts_stay_apart():
    pairs = zip(
        *(visits(["/news/{}"], prefix=f"{host} ") for host in ("www.a.example:80", "b.example")),
        strict=True,
    )
    assert sections([text for pair in pairs for text in pair]) == {
        "a.example/news",
        "b.example/news",
    }
    assert sections(visits(["/news/{}", "/arts/{}"], prefix="b.example ")) == {"/news", "/arts"}


def test_a_new_area_gains_a_section_and_one_that_is_dead_for_weeks_loses_it():
    old, paths = visits(["/old/{}", "/news/{}"]), ["/new/{}", "/news/{}"]
    days = [visits(paths, 600, first=1500 + day * 86_400 // 7) for day in range(21)]
    assert sections(sum(days[:5], old)) >= {"/new", "/news"}
    assert sections(sum(days, old)) == {"/new", "/news"}


def test_a_scanner_cannot_take_sections():
    scan = [
        line(f"/dir{chr(97 + n % 26)}{chr(97 + n // 26 % 26)}/{n}", at=n * 2, user=f"s{n % 4}")
        for n in range(6000)
    ]
    lines = [
        text
        for n, good in enumerate(visits(["/a/{}", "/b/{}"]))
        for text in (good, *scan[4 * n : 4 * n + 4])
    ]
    assert sections(lines) == {"/a", "/b"}


@pytest.mark.parametrize(
    ("settings", "paths", "expected"),
    [
        (
            {"sections.rules": {"/f*": "Sport", "^/t.n": "Sport"}},
            ["/football/{}", "/tennis/{}", "/art/{}"],
            {"Sport", "/art"},
        ),
        (
            {"sections.ignore_prefixes": ["/en", "/fr"]},
            ["/en/art/{}", "/fr/art/{}", "/ent/{}"],
            {"/art", "/ent"},
        ),
        (
            {"sections.query_keys": ["cat"]},
            ["/?cat=1&s={}", "/index.php?s={}&cat=22"],
            {"/?cat=1", "/?cat=22"},
        ),
    ],
)
def test_a_users_own_sections(settings, paths, expected):
    assert sections(visits(paths), settings) == expected
