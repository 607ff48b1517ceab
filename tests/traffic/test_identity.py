import hmac
import json

import pytest

from stream_som import Segmenter
from tests.support import BROWSER, SECRET, START, line, parsed, skips


def recipe(address, agent, secret=SECRET):
    """As docs/messages.md gives it."""
    return hmac.digest(secret.encode(), f"{address}\n{agent}".encode(), "sha256")[:8].hex()


@pytest.mark.parametrize("secret", ["k", "k" * 64, "k" * 65])
def test_the_pseudonym_follows_the_recipe(secret):
    segmenter = Segmenter(secret=secret)
    segmenter.process(line())
    assert segmenter.provisional()[0]["visitor"] == recipe("203.0.113.9", BROWSER, secret)


def test_a_sites_own_id_stands_as_it_is():
    lines = [
        line(user="ann lee") + ' "uid=c1"',
        line() + ' "xuid=no; uid=c2; z=1"',
        line(referrer="/?uid=no"),
    ]
    visitors = [row["visitor"] for row in parsed(lines, {"identity.cookie": "uid"})]
    assert visitors == ["ann lee", "c2", recipe("203.0.113.9", BROWSER)]
    assert parsed(lines, {"identity.cookie": "uid", "identity.user": False})[0]["visitor"] == "c1"


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        (
            {"identity.field": "session.id"},
            json.dumps({"session": {"id": "s7"}, "page": "/", "time": START}),
        ),
        ({"identity.cookie": "sid", "logs.format": "%{sid}C %{sec}t %U"}, f"s7 {START} /"),
        ({"identity.field": "$http_x_id", "logs.format": "$http_x_id $msec $uri"}, f"s7 {START} /"),
    ],
)
def test_an_id_in_a_field_of_its_own(settings, text):
    assert parsed([text], settings)[0]["visitor"] == "s7"


def test_a_line_that_names_nobody():
    assert skips([line(client="-")]) == ["no_visitor"]


@pytest.mark.parametrize(
    ("peer", "forwarded", "trusted", "client"),
    [
        ("10.0.0.1", "6.6.6.6, 203.0.113.9", None, "203.0.113.9"),
        ("10.0.0.1", "6.6.6.6, 203.0.113.9, 172.70.1.1", None, "203.0.113.9"),
        ("198.51.100.7", "6.6.6.6", None, "198.51.100.7"),
        ("198.51.100.7", "6.6.6.6, 203.0.113.9:99", ["198.51.100.0/24"], "203.0.113.9"),
        ("10.0.0.1", "6.6.6.6", [], "10.0.0.1"),
        ("10.0.0.1", "unknown", None, "10.0.0.1"),
    ],
)
def test_forwarded_for_is_read_from_the_right(peer, forwarded, trusted, client):
    settings = {} if trusted is None else {"identity.trusted_proxies": trusted}
    (row,) = parsed([f'{line(client=peer)} "{forwarded}"'], settings)
    assert (row["client"], row["visitor"]) == (client, recipe(client, BROWSER))
