import json

import pytest

from stream_som import Segmenter
from stream_som.backtest.top_paths import TopPaths
from stream_som.logs.parser import Block
from stream_som.traffic.checkup import Checkup
from tests.support import BROWSER, START, as_bytes, line


def warnings(lines, settings=None, **options):
    front = Segmenter(settings).front
    checkup = Checkup(front, **options)
    for judged in front.read(Block(as_bytes(lines))):
        checkup.observe(judged)
    return checkup.warnings()


def address(n):
    return f"198.18.{n >> 8}.{n & 255}"


@pytest.mark.parametrize(
    ("client", "user", "cause"),
    [
        ("172.70.1.{}", "-", "a CDN"),
        ("10.0.0.{}", "-", "private addresses"),
        ("198.51.100.7", "-", "one address"),
        ("198.51.100.{}", "-", None),
        ("10.0.0.1", "u{}", None),
    ],
)
def test_addresses_that_hide_people_are_reported(client, user, cause):
    found = warnings(line(client=client.format(n), user=user.format(n)) for n in range(99))
    assert [cause in text and "identity.trusted_proxies" in text for text in found] == [
        True
    ] * bool(cause)


def test_one_page_visitors_are_reported_only_when_they_look_alike():
    readers = [line(f"/{n}", client=address(n // 4)) for n in range(300)]
    scraper = [line(f"/{n}", client=address(n)) for n in range(1000, 1700)]
    (warning,) = warnings(readers + scraper)
    assert warning.startswith("70% of page views come from visitors who view one page")
    passers_by = [line(client=address(n), agent=f"{BROWSER}.{n % 5}") for n in range(1000, 1700)]
    assert warnings(readers + passers_by) == []


def test_an_exclusion_that_matches_nothing_is_reported():
    settings = {"pages.exclude": ["/clinic", "/helth", "Debt", "Kids"], "sections.rules./k": "kids"}
    lines = [line("/clinic/a"), line("/health"), line("/k/1")]
    assert [text.split("'")[1] for text in warnings(lines, settings)] == ["/helth", "Debt"]
    assert warnings(lines, settings, endless=True) == []


def test_a_field_that_is_logged_but_not_read_is_reported():
    fields = {"time": START, "ip": "203.0.113.9", "path": "/a", "status": 200, "who": BROWSER}
    assert "logs.fields.agent" in warnings([json.dumps(fields)])[0]


def test_a_consent_cookie_that_is_never_logged_is_reported():
    lines = [line(client=address(n)) for n in range(30)]
    (warning,) = warnings(lines, {"privacy.consent_cookie": "ok=1"})
    assert "privacy.consent_cookie" in warning


@pytest.mark.parametrize(
    ("request_", "shown"),
    [
        (lambda n: line("/a", client=address(n)), ["/a"]),
        (lambda n: line("/whois/203.0.113.9", client=address(n)), ["/whois/_"]),
        (lambda n: line("/a", agent=f"{BROWSER}.{n}"), []),
        (lambda n: line("/a", user=f"guess{n}", status=404), []),
    ],
)
def test_a_top_path_needs_five_people_and_is_masked(request_, shown):
    front = Segmenter().front
    top = TopPaths(front.proxies)
    for judged in front.read(Block(as_bytes(map(request_, range(8))))):
        top.observe(judged, judged.skip)
    assert [entry["path"] for entries in top.result().values() for entry in entries] == shown
