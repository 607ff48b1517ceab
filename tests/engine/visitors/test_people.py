import itertools
import json
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_som._native.state import UnsoundState
from stream_som.engine.visitors.table import RECORD, VisitorTable
from stream_som.logs.parser import Block
from stream_som.storage import snapshot
from stream_som.traffic.views import Views
from tests.engine.visitors.harness import DAY, Gate, address
from tests.support import BROWSER, START, as_bytes, line, site_lines
from tests.traffic.test_identity import recipe

COOKIES = {"identity.cookie": "uid"}
PSEUDONYM = recipe("203.0.113.9", BROWSER)
_serial = itertools.count()


def view(user="-", cookie="", **options):
    """A view of a page of its own, ten seconds after the one before."""
    n = next(_serial)
    options.setdefault("at", 10 * n)
    return line(f"/p/{n}", user=user, **options) + (f' "uid={cookie}"' if cookie else "")


def after(*lines, settings=COOKIES):
    gate = Gate(settings)
    assert set(gate.read(lines)) == {None}
    return gate


def test_a_profile_moves_to_each_better_id():
    gate = after(view(), view(cookie="c1"), view("ann", "c1"))
    assert (gate.views, gate.departed) == ({"ann": 3}, [PSEUDONYM, "c1"])
    assert [(row["visitor"], row["absorbs"]) for row in gate.passed] == [(0, -1), (1, 0), (2, 1)]


def test_a_link_holds_for_later_visits_and_a_second_device_joins():
    away = {"client": "192.0.2.1"}
    gate = after(view("ann", "c1"), view(cookie="c1", **away), view(cookie="c2"), view("ann", "c2"))
    assert gate.views == {"ann": 4}
    assert [gate.table.linked_row(id_) for id_ in (b"c1", b"c2", b"c3")] == [0, 0, None]
    assert after(view(), view("ann"), view()).views == {"ann": 3}


def test_two_logins_are_never_joined():
    gate = after(view("ann", "c1"), view("bob", "c1"), view(cookie="c1"), view("ann", "c1"))
    assert gate.views == {"ann": 2, "bob": 1, "c1": 1}
    assert after(view("ann"), view("eve", cookie="ann")).views == {"ann": 1, "eve": 1}


def test_two_cookies_behind_one_address_are_never_joined():
    lines = [view(), view(cookie="c1"), view(), view(cookie="c1"), view(cookie="c2")]
    assert after(*lines).views == {"c1": 3, "c2": 2}


def test_a_cookie_that_comes_after_the_first_request_adds_no_visitor():
    lines, seen = [], set()
    for text in site_lines(6000, pages_only=True, logged_in=0):
        client = text.split()[0]
        lines.append(
            f'{text} "uid=c{len(client)}x{zlib.crc32(client.encode())}"' if client in seen else text
        )
        seen.add(client)
    gate = Gate(COOKIES)
    gate.read(lines)
    assert len(gate.table) == len(seen)
    assert len(gate.departed) > len(seen) / 2


def test_requests_that_a_first_page_makes_with_its_new_cookie_are_background():
    lines = [line("/a"), line("/b?_rsc=1", at=1) + ' "uid=c1"']
    assert Gate(COOKIES).read(lines) == [None, "background"]


@pytest.mark.parametrize("agents", [1, 12])
def test_a_name_that_a_crowd_shares_gives_way_to_the_next_id(agents):
    crowd = [
        view("preview", client=address(n), agent=f"{BROWSER}.{n % agents}", at=n)
        for n in range(300)
    ]
    gate = after(*crowd)
    assert gate.departed == ["preview"]
    assert len(gate.views) > 240
    gate.read([view("preview", "c1", at=400), view("preview", "c1", at=500, client="192.0.2.1")])
    assert gate.views["c1"] == 2


def test_a_person_with_several_devices_and_changing_addresses_is_no_crowd():
    lines = [
        view("ann", client=address(n), agent=f"{BROWSER}.{n % 3}", at=n * DAY // 10)
        for n in range(300)
    ]
    assert after(*lines).views == {"ann": 300}
    assert after(*(view(cookie="c1", client=address(n), at=n * 9) for n in range(300))).views == {
        "c1": 300
    }


def request(user, at=0, **headers):
    fields = {"time": START + at, "remote_addr": "203.0.113.9", "path": f"/{at}", "status": 200}
    return json.dumps({**fields, "remote_user": user, **headers})


@pytest.mark.parametrize("header", ["http_sec_gpc", "http_dnt"])
def test_a_visitor_who_starts_to_refuse_is_forgotten(header):
    lines = [request("ann", **{header: "0"}), request("ann", 60, **{header: "1"})]
    gate = Gate()
    assert gate.read(lines) == [None, "opted_out"]
    assert (gate.views, gate.departed) == ({}, ["ann"])
    assert Gate({"privacy.signals": False}).read(lines) == [None, None]


def test_only_requests_with_the_consent_cookie_are_used():
    gate = Gate({"privacy.consent_cookie": "ok=yes"})
    lines = [request("ann"), request("ann", 9, http_cookie="a=1; ok=yes"), request("ann", 5)]
    assert gate.read(lines) == ["opted_out", None, "opted_out"]
    assert gate.views == {"ann": 1}  # the last line came late, from before she agreed
    gate.read([request("ann", 60, http_cookie="ok=no")])
    assert gate.views == {}


def test_without_anonymous_visitors_only_own_ids_are_used():
    gate = Gate({**COOKIES, "identity.anonymous": False})
    assert gate.read([view(), view(cookie="c1"), view("ann", client="192.0.2.1")]) == [
        "opted_out",
        None,
        None,
    ]
    assert gate.views == {"c1": 1, "ann": 1}


def test_an_event_is_a_goal_by_its_name_and_no_view():
    def event(kind, at, **fields):
        context = {"page": {"path": "/thanks"}}
        stamp = f"2026-03-01T09:3{at}:00Z"
        return json.dumps(
            {"type": kind, "userId": "ann", "timestamp": stamp, "context": context, **fields}
        )

    gate = Gate({"goals": {"page": "/thanks", "sale": "order completed"}})
    lines = [
        event("page", 0),
        event("track", 1, event="Order Completed"),
        event("track", 2, event="Scroll"),
    ]
    assert gate.read(lines) == [None, "event", "event"]
    assert [(row["is_view"], row["goals"]) for row in gate.passed] == [(True, 1), (False, 2)]


@pytest.mark.parametrize("erased", ["annabel", "cookie-1"])
def test_an_erasure_leaves_no_byte_of_the_id_and_moves_no_one(erased):
    gate = after(
        view("bob", client="192.0.2.1"), view("annabel", "cookie-1"), view("cy", client="192.0.2.2")
    )
    gate.admit(Views.erasures([erased.encode(), b"nobody"]))
    assert (gate.views, gate.table.ids.number_of(b"cy")) == ({"bob": 1, "cy": 1}, 2)
    assert not gate.table.records[1].tobytes().strip(b"\0")
    assert b"annabel" not in gate.table.state()["ids"]["lines"].tobytes()
    gate.read([view(cookie="cookie-1"), view("annabel", client="192.0.2.3")])
    assert gate.views == {"bob": 1, "cy": 1, "cookie-1": 1, "annabel": 1}


def test_an_id_that_is_not_utf_8_is_erased_as_it_was_published():
    gate = after(view("René").encode("latin-1"))
    (published,) = gate.views
    gate.admit(Views.erasures([published.encode()]))
    assert (published, gate.views) == (r"Ren\xe9", {})


def test_holes_are_closed_and_links_follow_their_rows():
    people = [{"client": address(n), "at": n} for n in range(6000)]
    gate = Gate(COOKIES)
    for user in ("-", "u{}", "-"):
        gate.read([view(user.format(n), **person) for n, person in enumerate(people)])
    assert gate.views == {f"u{n}": 3 for n in range(6000)}
    assert gate.table.holes < 1500
    assert gate.table.links.nbytes / 6000 <= 50


def test_added_columns_follow_their_visitors(tmp_path):
    gate = Gate()
    gate.table.add_column("profile", np.float32, (2,))
    gate.read([view(f"u{n}", client=address(n)) for n in range(3)])
    gate.table.column("profile")[:] = [[1], [2], [3]]
    gate.admit(Views.erasures([b"u1"]))
    snapshot.save(tmp_path / "table", gate.table.state())
    table = VisitorTable()
    table.add_column("profile", np.float32, (2,))
    table.add_column("new", np.uint8)
    table.restore(snapshot.load(tmp_path / "table"))
    assert (len(table), table.column("profile")[:, 0].tolist()) == (2, [1, 0, 3])
    table.forget(np.array([True, False, False]))
    assert (table.column("profile").tolist(), table.column("new").tolist()) == ([[3, 3]], [0])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda state: state.update(records=np.zeros(1, RECORD)),
        lambda state: state["ids"].update(unlisted=np.array([9])),
        lambda state: state["records"]["role"].fill(0),
        lambda state: state["links"]["value"].fill(9),
        lambda state: state["links"]["key"].fill(1),
    ],
)
def test_a_table_that_does_not_hold_together_is_refused(spoil):
    state = after(view("ann", "c1"), view("bob", "c2")).table.state()
    spoil(state)
    with pytest.raises(UnsoundState):
        VisitorTable().restore(state)


actions = st.lists(
    st.one_of(
        st.tuples(
            st.sampled_from(["-", "-", "ann", "bob"]),
            st.sampled_from(["", "c1", "c2"]),
            st.integers(0, 1),
        ),
        st.sampled_from(["ann", "bob", "c1", "c2"]),
    ),
    max_size=30,
)


@given(actions)
def test_joins_and_erasures_do_not_depend_on_batches_and_lose_no_view(steps):
    alone, together, parts = Gate(COOKIES), Gate(COOKIES), []
    for n, step in enumerate(steps):
        before = alone.views
        if isinstance(step, str):
            parts.append(Views.erasures([step.encode()]))
            alone.admit(parts[-1])
            assert step not in alone.views
            assert len(before) - len(alone.views) <= 1
            continue
        user, cookie, client = step
        (judged,) = alone.front.read(
            Block(as_bytes([view(user, cookie, client=address(client), at=10 * n)]))
        )
        parts.append(Views.concat([judged.views, Views.erasures([])]))
        alone.admit(judged.views)
        assert sum(alone.views.values()) == sum(before.values()) + 1
        for login in {"ann", "bob"}.intersection(before):
            assert alone.views[login] >= before[login]
            assert user in ("-", login) or alone.views[login] == before[login]
    together.admit(Views.concat([Views.erasures([]), *parts]))
    assert (together.views, together.departed) == (alone.views, alone.departed)
    assert together.table.live.tobytes() == alone.table.live.tobytes()
