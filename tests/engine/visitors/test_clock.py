import numpy as np
import pytest

from stream_som.engine.visitors.clock import CLOCK, DAY, Date, nearness, tick
from tests.engine.visitors.harness import Gate, traffic
from tests.support import START, line

YEAR = 365 * DAY
NEAR = nearness(30 * DAY)


def ticked(*stretches):
    """The clock after some stretches of (first time, lines), and its verdicts on the last."""
    clock = np.zeros(1, CLOCK).view(np.recarray)[0]
    for first, lines in stretches:
        dates = [tick(clock, first + n, n, NEAR) for n in range(lines)]
    return clock, dates


def test_the_clock_follows_the_median_and_ignores_a_stray_line():
    clock, _ = ticked((START, 200), (START + 2 * DAY, 1), (START + 200, 100))
    assert START + 150 < clock.now < START + 300


@pytest.mark.parametrize(
    ("days", "date"), [(2, Date.BELIEVED), (35, Date.DOUBTED), (365, Date.REFUSED)]
)
def test_how_far_ahead_a_line_is_decides_its_verdict(days, date):
    assert ticked((START, 200), (START + days * DAY, 1))[1] == [date]


@pytest.mark.parametrize("leap", [40 * DAY, 5 * YEAR, -40 * DAY, -10 * YEAR])
def test_the_clock_leaps_only_on_proof(leap):
    assert abs(ticked((START, 200), (START + leap, 300))[0].now - START) < 200
    assert abs(ticked((START, 200), (START + leap, 400))[0].now - START - leap) < 400


def test_a_site_with_a_line_a_week_still_has_a_clock():
    clock, _ = ticked((START, 200), *((START + week * 7 * DAY, 1) for week in range(1, 41)))
    assert clock.now > START + 20 * 7 * DAY


@pytest.mark.parametrize("wrong", [127, 350])
def test_lines_dated_35_days_ahead_make_nobody_forgotten(wrong):
    gate = Gate()
    gate.read(traffic(500, 0) + traffic(wrong, 35 * DAY, first=50) + traffic(200, 500, people=5))
    assert len(gate.table) == 100
    assert gate.table.live["time"].max() < START + 700


@pytest.mark.parametrize("status", [200, 404])
def test_one_clients_lines_from_years_ahead_are_skipped_and_time_goes_on(status):
    gate = Gate()
    gate.read(traffic(500, 0))
    wrong = [line(f"/x{n}", at=11 * YEAR + n, status=status) for n in range(3000)]
    assert set(gate.read(wrong)) == {"future" if status == 200 else "status"}
    assert gate.read(traffic(50, 450)) == ["repeat"] * 50
    gate.read(traffic(600, 31 * DAY, first=50))
    assert set(gate.views) == {f"u{n}" for n in range(50, 100)}


@pytest.mark.parametrize("wrong", [-START + 5, -26 * YEAR, 11 * YEAR])
def test_real_lines_count_after_a_wrong_start(wrong):
    gate, reasons = Gate(), []
    gate.read(traffic(31, wrong, first=100))
    for at in range(0, 1000, 20):
        reasons += gate.read(
            [*traffic(19, at, people=19), line(at=wrong + at, client="192.0.2.1")]
        )[:19]
    assert set(reasons) == {None}
    assert abs(gate.admission.now - START - 900) < 200
    assert gate.views["u0"] == 50


@pytest.mark.parametrize("run", [1, 3000])
def test_a_backfill_leaves_live_profiles_alone(run):
    gate = Gate()
    gate.read(traffic(500, 0))
    for at in range(500, 1000, 100):
        assert set(gate.read(traffic(run, at * 10 - YEAR))) == {"stale"}
        assert set(gate.read(traffic(100, at))) == {None}
    assert gate.views == {f"u{n}": 20 for n in range(50)}
    assert gate.time_of("u49") == START + 999


def test_one_line_far_ahead_does_not_fix_its_visitors_time():
    gate = Gate()
    gate.read([*traffic(500, 0), *traffic(1, 170 * DAY), *traffic(1, 500, first=1)])
    assert gate.time_of("u0") == START + 500
    assert gate.read(traffic(1, 600)) == [None]
    assert gate.time_of("u0") == START + 600


@pytest.mark.parametrize("months", [2, 11])
def test_a_site_that_pauses_resumes_and_loses_no_line(months):
    gate = Gate()
    assert set(gate.read(traffic(500, 0) + traffic(500, months * 30 * DAY, first=50))) == {None}
    assert gate.views == {f"u{n}": 10 for n in range(50, 100)}
    assert gate.time_of("u99") == START + months * 30 * DAY + 499


def test_a_stored_clock_that_is_stuck_recovers():
    gate = Gate()
    gate.read(traffic(500, 0) + traffic(500, 11 * YEAR, first=50))
    assert gate.admission.now > START + 10 * YEAR
    assert set(gate.read(traffic(500, 1000))) == {None}
    assert gate.table.live["time"].max() < START + 1500
    assert gate.read(traffic(1, 11 * YEAR + 900)) == ["future"]
    gate.read(traffic(600, 32 * DAY, first=100))
    assert len(gate.table) == 50
