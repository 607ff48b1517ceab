import copy

import pytest

from stream_som import Segmenter, UserError
from tests.support import QUICK, line, site_lines

LINES = site_lines(1500, pages_only=True)


def failing_after(lines):
    yield from lines
    raise OSError("the source broke")


def test_assignments_outlast_an_iterator_that_raises():
    segmenter = Segmenter(QUICK)
    with pytest.raises(OSError, match="broke"):
        segmenter.process(failing_after(LINES[:1000]))
    assert segmenter.process(LINES[1000:]) == Segmenter(QUICK).process(LINES)


def test_an_erased_visitors_waiting_assignments_are_not_delivered():
    segmenter = Segmenter(QUICK)
    with pytest.raises(OSError, match="broke"):
        segmenter.process(failing_after([*LINES, line(user="ann")]))
    segmenter.forget("ann")
    assert segmenter.process([]) == Segmenter(QUICK).process(LINES)


def test_a_latin_1_id_is_looked_up_and_erased_as_it_was_published():
    segmenter = Segmenter(QUICK)
    row = segmenter.process([*LINES, line(user="René").encode("latin-1")])[-1]
    assert segmenter.assignment(row["visitor"]) == row
    segmenter.forget([row["visitor"], "nobody"])
    assert segmenter.assignment(row["visitor"]) is None


def test_what_cannot_be_an_id_is_refused():
    with pytest.raises(UserError, match="visitor id"):
        Segmenter().forget(["ann", ""])


def test_a_summary_shares_nothing_with_the_engine():
    def spoil(value):
        if isinstance(value, dict | list):
            for inner in value.values() if isinstance(value, dict) else value:
                spoil(inner)
            value.clear()

    segmenter = Segmenter({**QUICK, "goals.sale": "/checkout", "segments.hide": [1]})
    segmenter.process(LINES)
    segmenter.engine.alarms.append({"page_views": 1, "time": 1, "rise": 1.0, "segment": 0})
    summary = segmenter.summary()
    before = copy.deepcopy(summary)
    spoil(summary)
    assert segmenter.summary() == before
