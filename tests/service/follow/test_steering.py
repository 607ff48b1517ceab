"""Changed settings and identity, as applications see them through the follow service."""

import json

import pytest

from devtools.broker import free_port
from stream_som import Segmenter
from stream_som.service.http import server
from tests.service.follow.logs import Log
from tests.service.follow.running import caught_up, follower, rows_in
from tests.service.harness import get
from tests.service.lookup.asking import segment_of
from tests.service.lookup.readers import three_audiences
from tests.support import BROWSER, SECRET, as_bytes


@pytest.fixture
def log(tmp_path):
    made = Log(tmp_path)
    made.write(as_bytes(three_audiences()))
    return made


def table(state):
    return {row["visitor"]: row["segment"] for row in rows_in(state)}


def answering(log, state, settings):
    port = free_port()
    ports = {"serve.lookup_port": port, "serve.metrics_port": 0}
    service = caught_up(follower(log, state, settings | ports))
    server.start(service.start.settings, SECRET.encode(), service.status)
    return port


@pytest.mark.parametrize("change", ["merge", "hide"])
def test_steering_publishes_its_visitors_once_without_a_new_line(log, tmp_path, change):
    state = tmp_path / "state"
    caught_up(follower(log, state)).close()
    before = table(state)
    sport, food = before["reader0"], before["reader1"]
    assert 0 != sport != food != 0
    heir, value = (sport, [[sport, food]]) if change == "merge" else (0, [food])
    settings = {f"segments.{change}": value}

    caught_up(follower(log, state, settings))
    assert table(state) == {who: heir if held == food else held for who, held in before.items()}
    written = rows_in(state)
    port = answering(log, state, settings)  # after a kill
    assert rows_in(state) == written
    assert json.loads(get(port, "/visitors/reader1")[1])["segment"] == heir
    assert segment_of(port, X_Original_URI="/food/1")[0] == str(heir)


def test_from_an_exclusion_on_nothing_names_the_section(log, tmp_path):
    state = tmp_path / "state"
    caught_up(follower(log, state)).close()
    written, food = len(rows_in(state)), table(state)["reader1"]
    port = answering(log, state, {"pages.exclude": ["/food"], "goals.won": "/sport/1"})
    assert food not in table(state).values()
    assert "food" not in json.dumps(Segmenter.load(state / "snapshot.som").summary()["segments"])
    answers = [json.loads(get(port, path)[1]) for path in ("/segments", "/visitors/reader1")]
    assert "food" not in json.dumps([rows_in(state)[written:], answers])
    assert segment_of(port, X_Original_URI="/food/1") == ("0", "general", "")


def test_a_cookie_leads_to_its_login_but_not_a_neighbour_s(tmp_path):
    log, lines = Log(tmp_path), three_audiences()
    log.write(as_bytes(f'{text} "uid=c-{text.split()[2]}"' for text in lines))
    settings = {
        "identity.cookie": "uid",
        "logs.format": '$remote_addr - $remote_user [$time_local] "$request" $status'
        ' $body_bytes_sent "$http_referer" "$http_user_agent" "$http_cookie"',
    }
    port = answering(log, tmp_path / "state", settings)
    assert "food" in segment_of(port, Cookie="uid=c-reader1")[1]
    device = {"X_Forwarded_For": "198.51.0.1", "User_Agent": BROWSER}
    assert segment_of(port, Cookie="uid=c-neighbour", **device) == ("0", "general", "")
