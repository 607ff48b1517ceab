import random

import pytest

from stream_som import Segmenter, UserError
from tests.support import line, skips

IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15"


@pytest.mark.parametrize(
    ("request_", "skipped"),
    [
        ({"status": 304}, None),
        ({"path": "/cgi-bin/view.pl?x=1.png"}, None),
        ({"path": "/release-1.2"}, None),
        ({"path": "/reviews/amazon.com/"}, None),
        ({"path": "/docs/api/intro"}, None),
        ({"path": "/missions/images/images.html"}, None),
        ({"agent": f"{IPHONE} Mobile/15E148 Instagram 334.0.4.32.98 (iPhone14,5; iOS 17_5)"}, None),
        ({"agent": f"{IPHONE} Mobile/15E148 [FBAN/FBIOS;FBAV/466.0.0.34.107]"}, None),
        (
            {"agent": "Mozilla/5.0 (Linux; Android 11; CUBOT X50) Chrome/120.0.0.0"},
            None,
        ),
        ({"method": "POST"}, "method"),
        ({"status": 302}, "status"),
        ({"path": "/logo.PNG"}, "asset"),
        ({"path": "/atom.xml"}, "asset"),
        ({"path": "/blog/feed/"}, "machine_path"),
        ({"path": "/api/cart"}, "machine_path"),
        ({"path": "/wp-admin/edit.php"}, "machine_path"),
        ({"path": "/image/60844/productModel/200x200"}, "machine_path"),
        ({"agent": "-"}, "bot"),
        ({"agent": "python-requests/2.32"}, "bot"),
        ({"agent": "Mozilla/5.0 (compatible; GPTBot/1.2)"}, "bot"),
        (
            {"agent": "Mozilla/5.0 (X11) Chrome/120.0 Chrome-Lighthouse"},
            "bot",
        ),
    ],
)
def test_page_view_rules(request_, skipped):
    assert skips([line(**request_)]) == [skipped]


@pytest.mark.parametrize(
    ("settings", "request_", "skipped"),
    [
        ({"pages.methods": "GET,POST"}, {"method": "POST"}, None),
        ({"pages.statuses": "[302]"}, {"status": 302}, None),
        ({"pages.extensions": ["pdf"]}, {"path": "/a.pdf"}, None),
        ({"pages.machine_paths": []}, {"path": "/api/cart"}, None),
        ({"bots.allow": ["^OurApp/"]}, {"agent": "OurApp/3"}, None),
        ({"bots.require_browser": False}, {"agent": "OurApp/3"}, None),
        ({"bots.known_list": False}, {"agent": "Mozilla/5.0 GPTBot/1.2"}, None),
        ({"bots.deny": ["firefox/140"]}, {}, "bot"),
    ],
)
def test_each_rule_can_be_changed(settings, request_, skipped):
    assert skips([line(**request_)], settings) == [skipped] != skips([line(**request_)])


def test_no_spelling_gets_past_an_exclusion():
    paths = [
        "/clinic",
        "/Clinic/hiv",
        "//clinic//hiv/",
        "/%63linic/hiv",
        "/a/../clinic/x",
        "/clinic;s=1/x",
        "http://a.example/clinic",
    ]
    lines = [line(path) for path in [*paths, "/clinical-trials"]]
    assert skips(lines, {"pages.exclude": ["/clinic"]}) == ["excluded"] * len(paths) + [None]


def test_an_exclusion_holds_behind_an_ignored_prefix():
    settings = {"pages.exclude": "/clinic,^/a{1,3}$", "sections.ignore_prefixes": "/en"}
    assert skips([line("/en/clinic/hiv"), line("/aa")], settings) == ["excluded"] * 2


def test_a_bad_pattern_names_its_setting():
    with pytest.raises(UserError, match=r"pages\.exclude holds a bad regular expression: unclosed"):
        Segmenter({"pages.exclude": ["^/a("]})


def test_repeats_collapse_for_thirty_minutes():
    others = [line(f"/p{n}x", at=10 + 7 * n) for n in range(200)]
    lines = [
        line("/a/"),
        *others,
        line("/a/index.html?x", at=1799),
        line("/a", at=1799, client="203.0.113.10"),
        line("/a", at=1800),
    ]
    assert skips(lines)[-3:] == ["repeat", None, None]


def test_a_scanner_is_dropped_but_a_reader_with_broken_links_is_not():
    scanner = [line(path, status=404) for path in ("/.env", "/wp-login.php", "/.git/config")]
    assert skips([*scanner, line("/")])[-1] == "scanner"
    assert skips([*scanner, line("/")], {"bots.scanner_misses": 0})[-1] is None
    reader = [line(f"/p{n}x", at=n * 9, status=(200, 404)[n % 2]) for n in range(200)]
    images = [line(f"/{n}.png", status=404) for n in range(50)]
    assert set(skips([*images, *reader])) == {None, "status"}


def test_a_poller_is_dropped_but_a_regular_reader_is_not():
    assert skips([line("/status", at=3600 * n) for n in range(30)])[7:] == ["poller"] * 23
    chance = random.Random(0)
    assert set(
        skips([line("/news", at=86_400 * n + chance.randrange(1200)) for n in range(25)])
    ) == {None}


def test_a_crawler_is_dropped_but_a_keen_reader_is_not():
    assert skips([line(f"/p{n}x", at=n // 10) for n in range(2000)]).count("crawler") > 1800
    assert set(skips([line(f"/p{n}x", at=2 * n) for n in range(2000)])) == {None}


def test_a_dot_in_a_pages_name():
    paths = ["/people/john.smith", "/docs/numpy.array", "/fonts/a.woff2", "/a.jpeg"]
    assert skips(map(line, paths)) == [None, None, "asset", "asset"]
