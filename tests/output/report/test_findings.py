from stream_som.output.report.findings import Findings
from stream_som.output.report.page import body

DAYS = [f"2026-03-0{day}" for day in range(1, 7)]


def segment(id_, daily=(100,) * 6, born=1, converted=10, low=0.005):
    goal = {"converted": converted, "of_visitors": 1000, "rate": converted / 1000}
    return {
        "id": id_,
        "name": f"/topic-{id_}",
        "share": 0.3,
        "visitors": 1000,
        "views": 3000,
        "daily_reach": 100,
        "born": f"{DAYS[born - 1]}T08:00:00Z",
        "cells": [],
        "top_pages": [],
        "top_sections": [],
        "top_referrers": [],
        "direct_visits": 0,
        "next_segments": [],
        "first_view_sections": [],
        "daily_visitors": [{"day": d, "visitors": n} for d, n in zip(DAYS, daily, strict=True)],
        "goals": {"sale": goal | {"conversions": converted, "low": low, "high": 0.2}},
    }


def summary(*segments, **more):
    return {
        "site": None,
        "period": {"first": f"{DAYS[0]}T00:00:00Z", "last": f"{DAYS[-1]}T00:00:00Z"},
        "lines": 20_000,
        "page_views": 9000,
        "visitors": 3000,
        "skipped": {},
        "segments": list(segments),
        "retired_segments": [],
        "drift": [],
        "warnings": [],
    } | more


def test_a_goal_has_a_leader_only_when_chance_is_unlikely():
    (close,) = Findings(summary(segment(1), segment(2, converted=14, low=0.008))).goals
    (clear,) = Findings(summary(segment(1), segment(2, converted=90, low=0.07))).goals
    assert (close.leader, clear.leader["id"]) == (None, 2)
    assert (clear.converted, clear.visitors) == (100, 2000)


def test_growth_is_named_only_when_it_is_large_and_no_accident():
    def grower(daily):
        return Findings(summary(segment(1), segment(2, daily))).fastest_growing

    assert grower([2, 2, 2, 4, 4, 4]) is None
    assert grower([100, 100, 100, 120, 120, 120]) is None
    assert grower([25, 25, 25, 100, 100, 100])[1:] == (0.5, 0.2)


def test_changes_are_dated_and_name_the_audience():
    retired = {"id": 3, "name": "/old", "successor": 1, "time": "2026-03-05T10:00:00Z"}
    alarm = {"segment": 1, "rise": 1.3, "time": "2026-03-03T09:00:00Z"}
    site = summary(segment(1), segment(2, born=4), retired_segments=[retired], drift=[alarm])
    assert [change.kind for change in Findings(site).changes] == ["drift", "born", "retired"]
    text = body(site, None).striptags().replace("\xa0", " ")
    assert "A new audience, 2 /topic-2, appeared on 4 March 2026" in text
    assert "5 March 2026, 10:00 3 /old ended. Its visitors now count under 1 /topic-1." in text
    site["period"]["first"] = "2026-03-05T00:00:00Z"
    assert [change.kind for change in Findings(site).changes] == ["retired"]


def test_a_shortfall_is_worked_out_at_the_logs_own_pace():
    thin = summary(warm_up={"views": 9000, "needed": 27_000})
    assert Findings(thin).shortfall == (18_000, 40_000, 10 * 86_400)
