import re

import pytest

from stream_som import Segmenter, UserError
from stream_som.logs.parser import Block
from stream_som.settings import Settings
from stream_som.traffic.exclusion import Exclusion
from tests.support import as_bytes, line, skips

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


def views_of(lines, settings=None):
    (judged,) = Segmenter(settings).front.read(Block(as_bytes(lines)))
    return judged.views


def pages_of(paths, settings=None):
    return views_of(map(line, paths), settings).pages.series().to_list()


def test_pages_that_look_like_files_or_machines():
    pages = [
        "/people/john.smith", "/team/a.lee", "/reviews/example.org", "/docs/numpy.array", "/health",
        "/posts/a-first-look-at-vue.js", "/wiki/Node.js", "/wiki/RSS", "/horses/feed", "/Mug.axd",
    ]  # fmt: skip
    assert skips(map(line, pages)) == [None] * len(pages)
    files = [
        "/fonts/a.woff2", "/a.jpeg", "/main.js", "/static/date-picker-locale-en.js",
        "/WebResource.axd", "/page-data/app-data.json",
    ]  # fmt: skip
    assert skips(map(line, files)) == ["asset"] * len(files)
    feeds = ["/feed", "/rss.php", "/2026/03/a-post/feed/", "/tag/rust/feed"]
    assert skips(map(line, feeds)) == ["machine_path"] * len(feeds)


@pytest.mark.parametrize(
    "path",
    [
        "/en/news/a-1", "/pt-BR/news/a-1/", "/zh-hans/news/a-1", "/ch/fr/news/a-1",
        "/amp/news/a-1", "/de/amp/news/a-1", "/news/a-1/amp/", "/news/a-1.amp",
        "/_next/data/b7/en/news/a-1.json", "/news/a-1/__data.json?x=01", "/news/a-1.data",
        "/page-data/news/a-1/page-data.json", "/news/a-1/_payload.json?b7", "/news/a-1?_rsc=1x",
        "/_nuxt/static/17/news/a-1/payload.js", "/news/%2561-1",
    ],
)  # fmt: skip
def test_editions_and_data_of_a_page_are_that_page(path):
    assert pages_of([path]) == ["/news/a-1"]


def test_only_a_whole_part_is_a_language_and_languages_can_be_kept():
    paths = ["/entry/a", "/tv/a", "/guitars/amp", "/en", "/_next/data/b7/index.json"]
    assert pages_of(paths) == ["/entry/a", "/tv/a", "/guitars/amp", "/", "/"]
    assert pages_of(["/it/jobs"], {"pages.languages": []}) == ["/it/jobs"]
    settings = {"sections.ignore_prefixes": ["/store"]}
    assert pages_of(["/store/en/a", "/en/store/a"], settings) == ["/a", "/a"]


@pytest.mark.parametrize(
    "path",
    [
        "/unsubscribe/jane@example.com", "/u/jane%2540example.com/inbox", "/whois/203.0.113.9",
        "/whois/2001:db8::9", "/reset/Zk81xq", "/password-reset/MTc/c4k2-91ab", "/confirm/48291746",
        "/d/9f86d081884c7d659a2feaa0c55ad015", "/s/123e4567-e89b-12d3-a456-426614174000",
        "/go/Qm9vX3pL-aT9xK2vB_n4YwZr8", "/in/eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln",
        "/resetPassword/Zk81xq", "/verify-email/kqzmwxnvbrtpldhgfsjc",
    ],
)  # fmt: skip
def test_private_parts_are_masked(path):
    (page,) = pages_of([path])
    assert re.fullmatch(r"/[\w-]+(/_([0-9a-f]{10})?)+(/inbox)?", page)


def test_ordinary_names_and_ids_are_not_masked():
    paths = [
        "/blog/how-to-reset-your-password-in-2026", "/article/440018", "/@alice/a-post",
        "/product/123e4567-e89b-12d3-a456-426614174000", "/wiki/Internationalization",
        "/docs/api/XMLHttpRequestEventTarget", "/login/help", "/tv/iphone-15-pro-max-256gb-a2849",
        "/releases/v1.2.3", "/docs/std::vector", "/docs/auth/oauth2", "/espresso/44012",
        "/magic/card-12345",
    ]  # fmt: skip
    assert pages_of(paths) == paths


def test_random_parts_stay_apart_and_depend_on_the_key():
    paths = [f"/d/{n}f86d081884c7d659a2feaa0c55ad015" for n in (1, 2, 1)]
    first, second, again = pages_of(paths)
    assert first == again != second
    (judged,) = Segmenter(secret="other").front.read(Block(as_bytes([line(paths[0])])))
    assert judged.views.pages.series()[0] != first


def test_chosen_query_values_cannot_forge_parts_or_carry_addresses():
    paths = ["/?cat=%01%02Sport&s=1", "/a?cat=x/%0Ay", "/a?cat=jo@example.com", "/a?s=1"]
    views = views_of(map(line, paths), {"sections.query_keys": ["cat"]})
    assert views.pages.series().to_list() == ["/?cat=Sport", "/a/?cat=x y", "/a/?cat=_", "/a"]
    assert not "".join(views.categories.series())


@pytest.mark.parametrize(
    ("pattern", "excluded", "kept"),
    [
        ("/index.php?eID=bea*", ["/?n=1&eid=beacon", "/index.php?eID=bea"], ["/", "/a?eID=beacon"]),
        (r"^/index\.php\?eID=b", ["/index.php?eID=beacon"], ["/", "/?eID=x"]),
        ("?preview", ["/a?preview", "/?x=1&preview=2"], ["/a", "/a?previews=1"]),
        ("/santé", ["/sant%25C3%25A9/a", "/sante%CC%81", "/fr/santé"], ["/sante"]),
        ("/clinic", ["/_next/data/b7/clinic/a.json", "/amp/clinic"], ["/a/clinic"]),
        ("a.example/x", ["http://www.a.example/x/1", "/x"], ["http://b.example/x", "/y"]),
        ("https://a.example/", ["http://a.example/x"], ["http://b.example/x", "/x"]),
        ("*.a.example", ["http://c.a.example/"], ["http://a.example/"]),
    ],
)
def test_patterns_with_queries_hosts_and_encodings(pattern, excluded, kept):
    lines = [line(path, at=60 * n, user=f"u{n}") for n, path in enumerate(excluded + kept)]
    expected = ["excluded"] * len(excluded) + [None] * len(kept)
    assert skips(lines, {"pages.exclude": [pattern]}) == expected


def test_stored_pages_and_categories_can_be_checked_against_new_exclusions():
    settings = Settings().changed({"pages.exclude": ["/en/clinic", "b.example", "Debt", "/de"]})
    exclusion = Exclusion(settings.pages)
    pages = ["a.example/Clinic/x", "b.example/", "a.example/", "/news"]
    assert exclusion.match_stored(pages).tolist() == [True, True, False, False]
    assert exclusion.match_categories(["DEBT", "", "Sport"]).tolist() == [True, False, False]
