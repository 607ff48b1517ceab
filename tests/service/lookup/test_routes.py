"""The look-up port, in front of a replica that is given its messages by hand."""

import hmac
import json
import logging
import socket
from urllib.parse import unquote

import pytest

from devtools.broker import free_port
from stream_som.errors import UserError
from stream_som.service.kafka.tables import Rows
from stream_som.service.lookup import server
from stream_som.service.lookup.replica import Replica
from stream_som.settings import Settings
from tests.service.harness import get
from tests.service.lookup.asking import segment_of
from tests.service.lookup.messages import as_messages, assignment, live, retired
from tests.support import BROWSER, SECRET

PSEUDONYM = hmac.digest(SECRET.encode(), f"203.0.113.9\n{BROWSER}".encode(), "sha256")[:8].hex()
GENERAL = ("0", "general", "")
HOSTILE = "/新闻\r\nSet-Cookie: a=100%"
CATALOGUE = [
    live(0, "general", visitors=1),
    live(4, "/sport + /scores", visitors=9, first_view_pages=["/sport/"]),
    live(5, HOSTILE, visitors=5),
    retired(2, 3),
    retired(3, 4),
    retired(6, 0),
]


def started(caught_up=True, **changes):
    port = free_port()
    chosen = {"kafka.output_topic": "out", "serve.lookup_port": port, "identity.cookie": "uid"}
    settings = Settings().changed(chosen | changes)
    replica = Replica(settings)
    server.start(settings, SECRET.encode(), replica, 0)
    interests = [{"segment": s, "weight": w} for s, w in ((5, 0.3), (2, 0.25), (4, 0.2))]
    rows = [assignment(PSEUDONYM), assignment("ann/é", 5), assignment("c1", 2, interests=interests)]
    replica.take(Rows("out-segments", *as_messages(CATALOGUE, "id"), caught_up=False))
    replica.take(Rows("out", *as_messages([*rows, assignment("c2", 6)], "visitor"), caught_up))
    return port, replica


@pytest.fixture(scope="module")
def port():
    return started()[0]


def test_a_visitor_is_looked_up_under_today_s_segments(port):
    def found(visitor):
        return json.loads(get(port, f"/visitors/{visitor}")[1])

    assert found("ann%2F%C3%A9") == assignment("ann/é", 5, segment_name=HOSTILE)
    interests = [{"segment": 4, "weight": 0.45}, {"segment": 5, "weight": 0.3}]
    assert found("c1") == assignment("c1", 4, segment_name="/sport + /scores", interests=interests)
    assert found("c2") == assignment("c2", 0, segment_name="general", interests=[])
    assert [get(port, path)[0] for path in ("/visitors/x", "/visitors/", "/visitors/%0A", "/")] == [
        404
    ] * 4


def test_the_catalogue(port):
    assert [entry["id"] for entry in json.loads(get(port, "/segments")[1])] == [4, 5, 0, 2, 3, 6]


def test_a_proxy_s_request_is_known_by_the_identity_and_consent_rules(port):
    known = {"X_Forwarded_For": "203.0.113.9", "User_Agent": BROWSER}
    sport = ("4", "/sport + /scores")
    assert segment_of(port, **known) == (*sport, "4=0.60")
    assert segment_of(port, Cookie="a=b; uid=c1") == (*sport, "4=0.45, 5=0.30")
    assert segment_of(port, Cookie="uid=new", **known) == (*sport, "4=0.60")
    assert segment_of(port, X_Original_URI="/sport/a?b=c") == (*sport, "")
    assert segment_of(port, X_Original_URI="/other") == segment_of(port) == GENERAL
    assert segment_of(port, Sec_GPC="1", X_Original_URI="/sport/a", **known) == GENERAL
    assert segment_of(port, Cookie="uid=\xff" + "x" * 20_000, X_Original_URI="%\xff") == GENERAL


def test_a_name_from_the_log_stays_text_in_a_header(port):
    name = segment_of(port, X_Remote_User="ann/é".encode())[1]
    assert name.isascii() and name.isprintable()
    assert unquote(name) == HOSTILE


def test_it_answers_only_once_it_has_caught_up_and_then_even_without_kafka():
    port, replica = started(caught_up=False)
    paths = ("/readyz", "/visitors/c1", "/segments", "/healthz")
    assert [get(port, path)[0] for path in paths] == [503, 503, 503, 200]
    assert segment_of(port, Cookie="uid=c1") == GENERAL
    replica.take(Rows("", [], [], caught_up=True, problem="no broker answers"))
    assert [get(port, path)[0] for path in paths] == [200] * 4
    assert "stream_som_lookup_connected 0.0" in get(port, "/metrics")[1]
    replica.take(Rows("", [], [], caught_up=False, starts_over=True))
    replica.take(Rows("", [], [], caught_up=True))
    assert get(port, "/visitors/c1")[0] == 404


def test_the_token_rules(port, monkeypatch):
    paths = ("/visitors/c1", "/segments", "/segment")
    assert [get(port, path, Host="evil.example")[0] for path in paths] == [403] * 3
    with pytest.raises(UserError, match="need a token"):
        started(**{"serve.lookup_host": "192.0.2.1"})
    monkeypatch.setenv("STREAM_SOM_LOOKUP_TOKEN", "t0ken")
    guarded = started()[0]
    for headers, status in (({}, 401), ({"Authorization": "Bearer t0k\xe9n"}, 401)):
        assert [get(guarded, path, **headers)[0] for path in paths] == [status] * 3
    assert [get(guarded, path, Authorization="Bearer t0ken")[0] for path in paths] == [200] * 3
    assert get(guarded, "/readyz") == (200, "ok\n")


def test_a_taken_port_is_named(port):
    with pytest.raises(UserError, match="choose another --port"):
        started(**{"serve.lookup_port": port})


def test_a_bad_request_is_not_logged(port, caplog):
    caplog.set_level(logging.DEBUG)
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"GET /visitors/alice HTTP/1.1\r\nno colon\r\n\r\n")
        assert b" 400 " in connection.recv(100)
    assert caplog.records == []
