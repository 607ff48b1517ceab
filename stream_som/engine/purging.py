"""Makes an engine forget the pages that `pages.exclude` has come to cover."""

import numpy as np

from stream_som.engine.model import Model
from stream_som.engine.roster import Roster
from stream_som.engine.segments.grouping import GENERAL
from stream_som.engine.topics.nodes import Kind
from stream_som.traffic.exclusion import Exclusion

_MOSTLY = 0.5  # a segment goes if this much of what it reads is excluded


def purge(model: Model, roster: Roster, exclusion: Exclusion, now: int) -> None:
    """Afterwards nothing names those pages, and their readers stand as if they never had."""
    nodes, segments, registry = model.topics.nodes, model.segments, model.segments.registry
    paths, categories = nodes.named(Kind.PAGE, Kind.FOLDER), nodes.named(Kind.CATEGORY)
    excluded = np.concatenate(
        [
            paths[exclusion.match_stored([nodes.name(node) for node in paths])],
            categories[exclusion.match_categories([nodes.name(node) for node in categories])],
        ]
    )
    pages = np.flatnonzero(nodes.used["kind"] == Kind.PAGE)
    pages = pages[np.isin(nodes.parts(pages), excluded).any(axis=1)]

    survey = segments.survey()
    own = survey.weights * (nodes.records["slot"][survey.pages] == survey.slots)
    lost, read = (
        np.bincount(survey.slots, w, len(registry.ids))
        for w in (own * np.isin(survey.pages, pages), own)
    )
    slots = [int(slot) for slot in registry.live[1:] if lost[slot] > _MOSTLY * read[slot]]
    sections = {survey.label(node) for node in excluded}
    if len(pages):
        roster.purge(pages, slots)
        model.topics.free(pages)
        orphans = nodes.unused()
        sections |= {survey.label(node) for node in orphans if survey.is_named[node]}
        model.topics.free(orphans)

    for slot in slots:
        registry.retire(slot, GENERAL, now)
        registry.retired[-1]["name"] = "excluded"
    for entry in registry.retired:
        parts = entry.get("sections") or entry["name"].split(" + ")
        named = [f"{survey.site}{part}" if part.startswith("/") else part for part in parts]
        if (
            sections.intersection(parts)
            or (exclusion.match_stored(named) | exclusion.match_categories(parts)).any()
        ):
            entry.update(name="excluded", sections=[])
    for title in registry.titles:
        for section in sections.intersection(title):
            del title[section]
    registry.refresh()
    if len(pages) and model.is_ordered:
        roster.retire([(slot, GENERAL) for slot in slots])
        model.forget_pages()
        roster.retire(model.review([], now))
        roster.place_stale()
