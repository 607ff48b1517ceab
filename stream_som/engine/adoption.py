"""Starts the learner from segments that were found without it, by release 0.1.0.

Each of its sections becomes a page that stands for all the pages in it. Each of its segments gets
topics of its own, so new pages in those folders, or with those words, lead to the same segment.
"""

import numpy as np

from stream_som._native.column import Texts
from stream_som._native.state import State, require, require_range
from stream_som._native.tally import MIN_VISITORS
from stream_som.engine import tuning
from stream_som.engine.model import Model
from stream_som.engine.roster import Roster
from stream_som.engine.segments.readings import RECENT_VIEWS
from stream_som.engine.segments.registry import SLOTS
from stream_som.engine.topics.features import PageTexts
from stream_som.engine.topics.learner import HISTORY, TOPICS
from stream_som.engine.topics.nodes import PAGE_REF
from stream_som.engine.visitors.rows import PASSED

_STAYING = 0.8  # the share of sequels that are taken to stay within a segment


def adopt(model: Model, roster: Roster, sections: State, *, ordered: bool) -> None:
    """`sections` holds their `pages`, `categories`, `slots` and `views`, and `histories`."""
    slots, histories, count = sections["slots"], sections["histories"], len(sections["pages"])
    require(len(histories) == roster.table.rows, "the histories do not add up")
    require_range(histories, 0, count + 1, "a history")
    require(model.segments.registry.ids[slots] >= 0, "a section's segment is gone")

    columns = (sections["pages"], sections["categories"], [""] * count)
    texts = PageTexts(
        *(Texts.of("".join(f"{text}\n" for text in column).encode()) for column in columns)
    )
    views = np.zeros(count * MIN_VISITORS, PASSED)  # each name has had its five people already
    views["person"], views["row"] = np.divmod(np.arange(len(views)), max(count, 1))
    refs = np.zeros(count + 1, PAGE_REF)
    refs["node"][1:] = model.topics.find(texts, views, -tuning.NEW_VIEWS, model.categories_bind)[
        :count
    ]
    refs["slot"][1:] = slots
    model.topics.nodes.unname(refs["node"])
    for part in roster.parts():
        roster.visitors.histories[part] = refs[histories[part, :HISTORY]]
    if ordered:
        _seed(model, refs[1:], np.asarray(sections["views"]) + 1e-6)


def _seed(model: Model, refs: np.ndarray, views: np.ndarray) -> None:
    segments, live = model.segments, model.segments.registry.live
    owners = live[np.arange(TOPICS) % len(live)]
    topics = np.zeros(len(refs), np.int64)
    random = np.random.default_rng(0)
    for slot in np.unique(refs["slot"]):
        own = np.flatnonzero(refs["slot"] == slot)
        topics[own] = np.resize(np.flatnonzero(owners == slot), len(own))
        drawn = refs[random.choice(own, RECENT_VIEWS // 8, p=views[own] / views[own].sum())]
        segments.readings.start(slot, drawn)
        segments.readings.found(slot, drawn)
    segments.readings.traffic[:] = np.bincount(refs["slot"], views, SLOTS)
    together = owners[:, None] == owners
    moves = _STAYING * together / together.sum(axis=1, keepdims=True) + (1 - _STAYING) / TOPICS
    model.topics.plant(refs["node"], topics, moves)
    model.start_from_readings()
