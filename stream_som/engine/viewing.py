"""The kernels that take page views, one after another, through the topics and the map."""

from typing import Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import helper, inlined, kernel
from stream_som._native.lanes import store
from stream_som._native.scan import mix, prefetch, widened
from stream_som.engine import tuning
from stream_som.engine.segments.placing import (
    Patches,
    adjust_margin,
    find_interests,
    nearest_cell,
    nearest_patch,
    normalized,
)
from stream_som.engine.segments.readings import FOUNDING_VIEWS, RECENT_VIEWS
from stream_som.engine.topics.learner import HISTORY, TopicArrays, guess, is_young, learn, outlook
from stream_som.engine.topics.nodes import TICK_VIEWS, learner_of

PROFILE = np.dtype(
    [
        ("id_bits", "u1"),  # from the patch's id. A retirement changes it, and is a switch too.
        ("patch", "u1"),  # the slot held, before any steering, plus one; zero before that
        ("teaches", "?"),  # false for a fleet's visitors
    ]
)

PROGRESS = np.dtype(
    [
        ("revision", "i8"),
        ("regrouped_at", "i8"),  # the revision
        ("sampled", "i8"),  # how many rows of the sample are filled
        ("due", "f8"),  # when this reaches 1, a view is sampled
        ("steps", "f8"),  # views after a visitor's first, fading
        ("loyal_steps", "f8"),  # those of a page that leads to the visitor's own segment
    ]
)


class Viewer(NamedTuple):
    topics: TopicArrays
    patches: Patches
    fade: float
    regular_fade: float  # for a visitor with many views
    own_topics: float


class Visitors(NamedTuple):
    histories: Array
    profiles: Array


class Notes(NamedTuple):
    """What is noted of the views as they pass, for the next revision and the catalogue."""

    progress: Array  # one element
    sample: Array  # histories
    sample_rate: float
    is_settled: bool
    age: int  # the views before these
    recent: Array
    recent_count: Array
    founding: Array
    founding_count: Array
    traffic: Array


@inlined
def _make_room(history: Array) -> None:
    for lag in range(HISTORY - 1, 0, -1):
        history[lag] = history[lag - 1]


@inlined
def _start_view(visitors: Visitors, view: Any, page: int, record: Any, age: int) -> None:
    """Add a view to its visitor's history, after the views of any id that they absorb."""
    history, profile = visitors.histories[view.visitor], visitors.profiles[view.visitor]
    if view.absorbs >= 0:
        profile.patch = profile.patch or visitors.profiles[view.absorbs].patch
        for lag in range(HISTORY - 1, -1, -1):
            if visitors.histories[view.absorbs, lag].node:
                _make_room(history)
                history[0] = visitors.histories[view.absorbs, lag]
    _make_room(history)
    ref = history[0]
    ref.node, ref.generation, ref.slot = page, record.generation, record.slot
    ref.tick, profile.teaches = age // TICK_VIEWS, view.importance > 0


@kernel
def remember_views(
    records: Array, visitors: Visitors, views: Array, pages: Array, age: int
) -> None:
    """Only add views to the histories, as the warm-up does."""
    for k in range(len(views)):
        _start_view(visitors, views[k], widened(pages[k]), records[pages[k]], age + k)


@helper
def _place_page(viewer: Viewer, alone: Array) -> None:
    """Find where a page leads by itself. `alone` is a history of that page only."""
    topics, patches, _, _, own_topics = viewer
    vector = normalized(patches, outlook(topics, alone, 1.0, own_topics, patches.stand_ins))
    record = topics.records[alone[0].node]
    record.slot = alone[0].slot = nearest_patch(patches, vector, -1, 1)
    record.cell = nearest_cell(patches, vector, widened(record.slot))[0]


@inlined
def _place_visitor(viewer: Viewer, history: Array, held: int, views: int, out: Any) -> int:
    """Fill in a `PLACED` row, and return the visitor's slot before any steering."""
    topics, patches, fade, _, own_topics = viewer
    # The more someone has read, the more their habit says, and the less their last page.
    fade += (viewer.regular_fade - fade) * min(views / tuning.REGULAR_VIEWS, 1.0)
    vector = normalized(patches, outlook(topics, history, fade, own_topics, patches.stand_ins))
    slot = nearest_patch(patches, vector, held, views)
    out.slot = patches.shown[slot]
    # A hidden segment's cell would give it away.
    out.cell, out.distance = nearest_cell(patches, vector, slot if out.slot else 0)
    find_interests(patches, topics.records, history, out)
    return slot


@inlined
def _note_reading(notes: Notes, slot: int, ref: Any) -> None:
    notes.recent[slot, notes.recent_count[slot] % RECENT_VIEWS] = ref
    notes.recent_count[slot] += 1
    notes.traffic[slot] += 1.0
    if ref.slot == slot and notes.founding_count[slot] < FOUNDING_VIEWS:
        notes.founding[slot, notes.founding_count[slot]] = ref
        notes.founding_count[slot] += 1


@inlined
def _note_step(notes: Notes, history: Array, held: int, weight: float) -> None:
    """Only a visitor who takes a further step is sampled, so one-page visitors shape nothing."""
    progress = notes.progress[0]
    progress.steps += weight
    progress.loyal_steps += weight * (history[0].slot == held)
    progress.due += weight * notes.sample_rate
    if progress.due >= 1.0 and progress.sampled < len(notes.sample):
        for lag in range(HISTORY):
            notes.sample[progress.sampled, lag] = history[lag]
        progress.due, progress.sampled = progress.due - 1.0, progress.sampled + 1


@kernel
def take_views(
    viewer: Viewer,
    visitors: Visitors,
    notes: Notes,
    views: Array,
    pages: Array,
    learning: bool,
    placed: Array,
) -> None:
    """Learn from each view, and write where it leaves its visitor."""
    topics, patches = viewer.topics, viewer.patches
    for k in range(len(views)):
        view, page, ahead = views[k], widened(pages[k]), min(k + 4, len(views) - 1)
        prefetch(visitors.histories, views[ahead].visitor)
        prefetch(topics.records, pages[ahead])
        prefetch(visitors.profiles, views[ahead].visitor)
        for row in range(3):
            prefetch(topics.learned[pages[ahead]], row)
            prefetch(topics.learned[pages[ahead], row], 16)
        record, history = topics.records[page], visitors.histories[view.visitor]
        _start_view(visitors, view, page, record, notes.age + k)
        profile, node = visitors.profiles[view.visitor], widened(record.learns_as)
        held, lot = widened(profile.patch) - 1, mix(view.key, widened(view.views)) & 0xFFFFFF
        if is_young(topics, node):
            guess(topics, node)
        if is_young(topics, node) or record.placed_at < notes.progress[0].regrouped_at:
            _place_page(viewer, history[:1])
        record.placed_at = notes.progress[0].revision
        for lag in range(tuning.CONTEXT_VIEWS if view.goals and learning else 0):
            if history[lag].node and learner_of(topics.records, history[lag]):
                topics.records[history[lag].node].goals += 1.0
        if learning and history[1].node and view.importance > 0:
            _note_step(notes, history, held, view.importance)
            # Between well-known pages, a few lessons at a greater weight teach as much.
            known = min(topics.records[node].lessons, topics.records[history[1].node].lessons)
            every = (
                tuning.WELL_KNOWN_EVERY
                if known >= tuning.WELL_KNOWN_VIEWS and notes.is_settled
                else 1
            )
            if lot % every == 0:
                learn(topics, node, history[1:], view.importance * every)
        slot = _place_visitor(viewer, history, held, widened(view.views), placed[k])
        id_bits = 1 + patches.ids[slot] % 255
        if held >= 0:
            adjust_margin(patches, slot != held or profile.id_bits not in (0, id_bits))
        profile.patch, profile.id_bits = slot + 1, id_bits
        if (lot >> 8 & 0xFFFF) < view.importance * 0x10000:
            _note_reading(notes, slot, history[0])


@kernel
def place_visitors(viewer: Viewer, histories: Array, patches: Array, placed: Array) -> None:
    """Place some visitors as they stand, and update each one's `PROFILE` field in `patches`."""
    for k in range(len(histories)):
        held = widened(patches[k]) - 1
        patches[k] = 1 + _place_visitor(viewer, histories[k], held, 1, placed[k])


@kernel
def list_interests(viewer: Viewer, histories: Array, placed: Array) -> None:
    for k in range(len(histories)):
        find_interests(viewer.patches, viewer.topics.records, histories[k], placed[k])


@kernel
def place_pages(viewer: Viewer, refs: Array) -> None:
    for k in range(len(refs)):
        _place_page(viewer, refs[k : k + 1])


@kernel
def find_vectors(viewer: Viewer, histories: Array, outlooks: Array, vectors: Array) -> None:
    for k in range(len(histories)):
        found = outlook(
            viewer.topics, histories[k], viewer.fade, viewer.own_topics, viewer.patches.stand_ins
        )
        store(outlooks[k], found)
        store(vectors[k], normalized(viewer.patches, found))
