"""Events, headers and cookies: what a line says besides its request."""

import json

import pytest

from stream_som import Segmenter, UserError
from stream_som.logs.parser import Block
from stream_som.logs.requests import Content, Fetch
from tests.logs.samples import FORMATS, Visit, azure, segment, snowplow_tsv
from tests.support import BROWSER, START, as_bytes, line, parsed, skips


def event(**fields):
    return json.dumps({"time": START, "user_id": "u1", "path": "/a", **fields})


def facts(texts, settings=None):
    (requests,) = Segmenter(settings).front.parser.parse(Block(as_bytes(texts)))
    assert requests.readable.all()
    return requests.facts


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (segment(Visit(), type="track", event="Order Completed"), "Order Completed"),
        (segment(Visit(), type="identify"), "identify"),
        (json.dumps({"type": "track", "event": "Paid", "userId": "u", "timestamp": START}), "Paid"),
        (snowplow_tsv(Visit(), c5="page_ping", c126="page_ping"), "page_ping"),
        (snowplow_tsv(Visit(), c5="unstruct", c126="add_to_cart"), "add_to_cart"),
        (snowplow_tsv(Visit(), c5="struct", c54="subscribe", c126="event"), "subscribe"),
        (event(type="click"), "click"),
        (event(event="post", status=200), "post"),
        (json.dumps({"event": "login", "user": "u", "time": START, "message": "Hi"}), "login"),
        (event(eventType="video_play"), "video_play"),
        (
            azure(Visit(), "FrontDoorWebApplicationFirewallLog", requestUri="/a", clientIP="::1"),
            "Microsoft.Cdn/Profiles/AccessLog/Write",
        ),
    ],
)
def test_other_events_are_no_views_and_keep_their_names(text, name):
    (row,) = parsed([text])
    assert (row["skipped"], row["event"]) == ("event", name)


@pytest.mark.parametrize(
    "fields",
    [
        {"event": "page_view"},
        {"event_name": "Page Viewed"},
        {"type": "pageview"},
        {"type": "article"},
        {"type": "nginx-front", "status": 200},
        {"event": "request_finished", "method": "GET", "status": 200},
        {"status": "ok"},
        {"message_type": "data", "record_type": "raw"},
    ],
)
def test_page_events(fields):
    assert skips([event(**fields)]) == [None]


def test_more_page_events_can_be_named():
    assert skips([event(event="Article Opened")], {"logs.page_events": ["article_opened"]}) == [
        None
    ]


def test_ids_titles_and_categories():
    page = {"url": "https://example.com/a", "title": 'Café\n"A"', "category": "Food"}
    texts = [
        segment(Visit(), anonymousId="a1", userId=None, properties=page),
        segment(Visit(), anonymousId="a2", userId="ann"),
        snowplow_tsv(Visit(), c0="", c12="bob", c15="d1", c30=r"C:\new"),
        snowplow_tsv(Visit(), c15="d2"),
        FORMATS["azure front door"](Visit()),
    ]
    rows = parsed(texts)
    assert [row["visitor"] for row in rows[:4]] == ["a1", "ann", "bob", "d2"]
    assert [row["title"] for row in rows] == ['Café "A"', None, r"C:\new", None, None]
    assert [row["category"] for row in rows] == ["Food", None, None, None, None]


@pytest.mark.parametrize(
    "fields",
    [
        {"statusCode": 404, "UserAgent": BROWSER},
        {"HTTP_STATUS": "404", "http-user-agent": BROWSER},
        {"response": {"status": 404}, "headers": {"User-Agent": BROWSER}},
        {"jsonPayload": {"status": 404, "ua": BROWSER}, "status": "info"},
    ],
)
def test_keys_match_across_spellings(fields):
    (row,) = parsed([event(**fields)])
    assert (row["status"], row["agent"]) == (404, BROWSER)


def test_a_named_key_may_be_inside_a_wrapper():
    text = event(data={"doc": "/named", "path": "/other"})
    assert parsed([text], {"logs.fields": {"path": "data.doc"}})[0]["path"] == "/named"


def test_a_leading_mark_makes_another_key():
    assert (
        parsed([event(_id="x", id="s7", user_id=None)], {"identity.field": "id"})[0]["visitor"]
        == "s7"
    )


@pytest.mark.parametrize(
    ("header", "value", "fact", "expected"),
    [
        ("Sec-Purpose", "prefetch;prerender", "fetch", Fetch.SPECULATIVE),
        ("Purpose", "prefetch", "fetch", Fetch.SPECULATIVE),
        ("Next-Router-Prefetch", "1", "fetch", Fetch.SPECULATIVE),
        ("Sec-Fetch-Dest", "document", "fetch", Fetch.DOCUMENT),
        ("Sec-Fetch-Dest", "empty", "fetch", Fetch.SCRIPTED),
        ("Sec-Fetch-Dest", "iframe", "fetch", Fetch.EMBEDDED),
        ("Sec-Fetch-Dest", "-", "fetch", Fetch.UNKNOWN),
        ("Sec-GPC", "1", "objects", True),
        ("DNT", "1", "objects", True),
        ("DNT", "0", "objects", False),
    ],
)
def test_a_header_in_each_place_where_it_may_be_logged(header, value, fact, expected):
    variable = "http_" + header.lower().replace("-", "_")
    texts = [event(**{variable: value}), event(request={"headers": {header: [value]}})]
    pasted = f'$msec $remote_addr $uri "$http_x_moz" "${variable}" "$http_x_purpose"'
    texts.append(f'{START} 203.0.113.9 /a "-" "{value}" "-"')
    assert list(facts(texts, {"logs.format": pasted})[fact]) == [expected] * 3
    w3c = {"logs.format": f"#Fields: timestamp c-ip cs-uri-stem cs({header})"}
    assert facts([f"{START} 203.0.113.9 /a {value}"], w3c)[fact] == expected


def test_labelled_headers_after_a_known_format():
    texts = [f"{line()} {rest}" for rest in ("dnt=1", 'rt=1 gpc="1"', "dnt=- gpc=0", "xdnt=1")]
    assert list(facts(texts)["objects"]) == [True, True, False, False]


def test_content_types():
    kinds = ["text/html; charset=utf-8", "text/x-component", "image/png", "article", ""]
    assert list(facts([event(content_type=kind) for kind in kinds])["content"]) == [
        Content.HTML, Content.DATA, Content.OTHER, Content.UNKNOWN, Content.UNKNOWN,
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("cookies", "consents"),
    [
        ("ok=ads:1,stats:1", True),
        ("a=1; ok=ads:1,stats:1; b=2", True),
        ("a=1;%20ok=ads:1,stats:1", True),
        ("ok=ads:1,stats:10", False),
        ("ok=ads:1", False),
        ("notok=ads:1,stats:1", False),
        ("-", False),
    ],
)
def test_the_consent_cookie(cookies, consents):
    texts = [event(cookie=cookies), f'{line()} "{cookies}"', f'{line()} "-" "{cookies}"']
    found = facts(texts, {"privacy.consent_cookie": "ok=ads:1,stats:1"})
    assert list(found["consents"]) == [consents] * 3


def test_a_consent_cookie_needs_a_value():
    with pytest.raises(UserError, match="must be NAME=VALUE"):
        Segmenter({"privacy.consent_cookie": "consent"})
