import pytest

from stream_som.settings import Settings
from stream_som.traffic.live import LiveRequests
from tests.support import BROWSER, SECRET, line, parsed

HEADERS = {
    "user-agent": BROWSER,
    "x-forwarded-for": "6.6.6.6, 203.0.113.9",
    "host": "www.example.com",
    "x-original-uri": "/en/News/a/?utm=1",
}


def read(headers, settings=None, peer="127.0.0.1"):
    live = LiveRequests(Settings().changed(settings or {}), SECRET.encode())
    return live.read(HEADERS | headers, peer)


def test_a_request_has_the_ids_of_its_log_line():
    pseudonym = parsed([line()])[0]["visitor"].encode()
    headers, settings = (
        {"cookie": "a=b; uid=c1", "x-remote-user": "ann"},
        {"identity.cookie": "uid"},
    )
    assert read(headers, settings) == ((b"ann", b"c1", pseudonym), False, "example.com/News/a", "")
    assert read({}, {"identity.trusted_proxies": []}).ids == (pseudonym,)
    assert read({"x-forwarded-for": ""}, peer="203.0.113.9").ids == (pseudonym,)


@pytest.mark.parametrize(
    ("headers", "settings", "refuses"),
    [
        ({"sec-gpc": "1"}, {}, True),
        ({"dnt": "1"}, {}, True),
        ({"dnt": "0"}, {}, False),
        ({"dnt": "1"}, {"privacy.signals": False}, False),
        ({"cookie": "ok=no"}, {"privacy.consent_cookie": "ok=yes"}, True),
        ({"cookie": "a=1; ok=yes"}, {"privacy.consent_cookie": "ok=yes"}, False),
        ({}, {"identity.anonymous": False}, True),
    ],
)
def test_refusals(headers, settings, refuses):
    request = read(headers, settings)
    assert (request.refuses, bool(request.ids), bool(request.page)) == (refuses, *[not refuses] * 2)


@pytest.mark.parametrize("uri", ["/clinic/a", "/logo.png", "", "/" + "a" * 5000])
def test_what_is_no_page_or_is_excluded_has_no_page(uri):
    assert read({"x-original-uri": uri}, {"pages.exclude": ["/clinic"]}).page == ""
