"""Text that is no id never becomes one, however a line is misread."""

import json
import random

import pytest

from tests.logs.samples import ENVELOPES, FORMATS, HEADERS, Visit, compact, segment
from tests.support import START, line, parsed

FIRST = Visit("198.51.100.7", "/wine/first")
SECOND = [Visit("192.0.2.44", "/news/second"), Visit("2001:db8::44", "/news/second")]
PRIVATE = ("198.51", "192.0.2", "2001:db8", "q=1")
WITH_IDS = {
    "login": lambda v: f'{v.client} - ann {v.tail} "{v.url}" "{v.agent}" "uid=c1; z=1"',
    "event with ids": lambda v: compact(
        user_id=42, anonymous_id="a1", title="Hi", ip=v.client, url=v.url, time=v.time
    ),
    "segment with ids": lambda v: segment(v, userId="ann", anonymousId="a1"),
}
WRITERS = FORMATS | WITH_IDS


def event(**fields):
    return json.dumps({"time": START, "ip": "203.0.113.9", "path": "/a", **fields})


@pytest.mark.parametrize("name", WRITERS)
def test_a_line_cut_anywhere_and_joined_to_another_gives_away_nothing(name):
    """Each cut meets a line of its own format, and one of any format in any envelope."""
    chance, write = random.Random(name), WRITERS[name]
    wrap = chance.choice(list(ENVELOPES.values()))
    others = [
        wrapper(other(visit))
        for other in WRITERS.values()
        for visit in SECOND
        for wrapper in (str, str, str, chance.choice(list(ENVELOPES.values())))
    ]
    torn = [
        whole[:cut] + second
        for whole, alike in ((write(FIRST), write), (wrap(write(FIRST)), lambda v: wrap(write(v))))
        for cut in range(len(whole) + 1)
        for second in (alike(SECOND[cut % 2]), chance.choice(others))
    ]
    rows = parsed(torn, {"logs.format": HEADERS.get(name, ""), "identity.cookie": "uid"})
    assert any(row["visitor"] for row in rows)
    for row in rows:
        passed_on = [row[key] or "" for key in ("user", "visitor", "path", "title", "category")]
        assert not any(secret in text for text in passed_on for secret in PRIVATE), (
            passed_on,
            torn[row["line"] - 1],
        )


def test_a_whole_second_line_never_vanishes_behind_a_first():
    first = line(client="198.51.100.7")
    cuts = [first.index(' "-"') + 1, len(first)]
    rows = parsed([first[:cut] + line("/b") for cut in cuts])
    assert [row["skipped"] for row in rows] == ["unreadable"] * 2


@pytest.mark.parametrize(
    "value",
    [
        "anonymous", "Anonymous", "guest", "null", "undefined", "N/A", "-", "", 0, -1, False, True,
        "00000000-0000-0000-0000-000000000000", "[object Object]", "203.0.113.9", "2001:db8::9",
        "203.0.113.9.1772357412", "Bearer abc", "basic YW5uOnB3", "eyJhbGciOiJIUzI1NiJ9.e30.c2ln",
        "/a?q=1",
    ],
)  # fmt: skip
def test_what_is_no_id_gives_way_to_the_address(value):
    rows = parsed([event(), event(user=value), event(anonymousId=value)])
    assert [(row["user"], row["visitor"]) for row in rows] == [(None, rows[0]["visitor"])] * 3


@pytest.mark.parametrize(
    "value",
    ["1", "ann lee", "ann@example.com", "GA1.2.1234567.1772357412", "auth0|5f1", "user::42", "é"],
)
def test_real_ids_stand(value):
    rows = parsed([event(user=value), event(anonymousId=value), line(user=value)])
    assert [row["visitor"] for row in rows] == [value] * 3


def test_a_whole_number_is_one_id_however_it_is_exported():
    rows = parsed([event(user=value) for value in (42, 42.0, "42.0", "4.20")])
    assert [row["user"] for row in rows] == ["42", "42", "42", "4.20"]


def test_auth_is_a_login_only_in_logstashs_fields():
    rows = parsed([event(auth="s3cr3t"), event(auth="ann", ident="-")])
    assert [row["user"] for row in rows] == [None, "ann"]


@pytest.mark.parametrize(("login", "user"), [("-", None), ("ann", "ann")])
def test_a_forwarded_address_before_the_time_is_the_client(login, user):
    (row,) = parsed([line(client="10.0.0.1", user=f"{login} 203.0.113.9")])
    assert (row["client"], row["user"]) == ("203.0.113.9", user)
