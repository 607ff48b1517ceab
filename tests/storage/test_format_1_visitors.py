import numpy as np

from stream_som.engine.visitors.admission import Admission
from stream_som.settings import Settings
from stream_som.settings.traffic import Pages
from stream_som.storage import snapshot
from stream_som.storage.migrations import format_1_visitors
from tests.engine.visitors.harness import DAY, Gate, traffic
from tests.support import ROOT, START


def test_the_old_default_of_machine_paths_becomes_todays():
    state = snapshot.load(ROOT / "tests/stored/format-1-pipeline.som")
    assert tuple(state["settings"]["pages.machine_paths"]) == Pages().machine_paths


def test_a_clock_that_format_1_left_stuck_recovers():
    stuck = START + 4000 * DAY
    old = np.zeros(1, [("now", "i8"), ("filled", "i8"), ("block", "i8", 127)])
    old["now"] = stuck
    state = Admission(Settings()).state()
    gate = Gate()
    gate.admission.restore(state | {"clock": format_1_visitors._clock(old), "swept_at": stuck})
    assert gate.admission.now == stuck
    assert set(gate.read(traffic(500, 0) + traffic(500, 40 * DAY, first=50))) == {None}
    assert set(gate.views) == {f"u{n}" for n in range(50, 100)}
