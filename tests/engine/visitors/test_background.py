import json
import random

import pytest

from tests.engine.visitors.harness import Gate, address
from tests.support import BROWSER, START, line


def site(follow, people=150):
    """People read four pages each. `follow` gives the (delay, path) of what comes after one."""
    chance, rows = random.Random(0), []
    for person in range(people):
        at = person * 20
        for _ in range(4):
            page = f"/news/{chance.randrange(10**6)}"
            rows.append((at, person, page, True))
            rows += [(at + delay, person, path, False) for delay, path in follow(chance, page)]
            at += chance.randint(15, 90)
    rows.sort(key=lambda row: row[0])
    reasons = Gate().read([line(path, at=at, client=address(who)) for at, who, path, _ in rows])
    clicks = [reason for reason, row in zip(reasons, rows, strict=True) if row[3]]
    return clicks, [reason for reason, row in zip(reasons, rows, strict=True) if not row[3]]


def story(chance):
    return f"/news/{chance.randrange(10**6)}"


@pytest.mark.parametrize(
    "follow",
    [
        lambda chance, page: [(1, f"/sandbox/v2{page}"), (2, f"/related?id={chance.random()}")],
        lambda chance, _: [(chance.randint(1, 2), story(chance)) for _ in range(4)],
        lambda chance, _: [
            (2, f"/_next/data/b7{story(chance)}.json"),
            (3, f"{story(chance)}?_rsc=1"),
        ],
    ],
    ids=["pixels", "plain prefetches", "prefetches of data"],
)
def test_what_pages_ask_for_by_themselves_is_background(follow):
    clicks, others = site(follow)
    assert set(clicks) == {None}
    assert set(others[len(others) // 5 :]) == {"background"}


def test_tabs_that_people_open_quickly_count():
    clicks, tabs = site(lambda chance, _: [(delay, story(chance)) for delay in (1, 2, 4, 5)])
    assert set(clicks + tabs) == {None}


def test_a_prefetched_page_counts_when_it_is_clicked():
    lines = [line("/a"), line("/b?_rsc=1", at=1), line("/b?_rsc=2", at=20)]
    assert Gate().read(lines) == [None, "background", None]


def test_a_train_of_prefetches_is_background_to_its_end():
    lines = [line("/a"), *(line(f"/b{at}?_rsc=1", at=at) for at in (2, 3, 4, 5, 6, 9))]
    assert Gate().read(lines) == [None, *["background"] * 5, None]


def test_a_crowd_behind_one_address_counts():
    lines = [line(f"/news/{at}", at=at + at // 50 * 9) for at in range(2000)]
    assert set(Gate().read(lines)) == {None}


def request(path, at, **headers):
    fields = {"time": START + at, "remote_addr": "203.0.113.9", "path": path, "status": 200}
    return json.dumps({**fields, "http_user_agent": BROWSER, **headers})


def test_headers_decide_where_they_are_logged():
    lines = [
        request("/a", 0, http_sec_fetch_dest="document"),
        request("/b?_data=1", 1, http_sec_fetch_dest="document"),
        request("/c", 2, http_sec_fetch_dest="empty"),
        request("/d", 30, http_sec_purpose="prefetch;prerender"),
        request("/e", 60, http_sec_fetch_dest="iframe"),
        request("/f", 90, http_sec_fetch_dest="empty"),
    ]
    assert Gate().read(lines) == [None, None, "background", "background", "background", None]
