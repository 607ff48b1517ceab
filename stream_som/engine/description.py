"""What each segment reads and how it has done, as plain data for the catalogue."""

import math
from typing import Any

import numpy as np

from stream_som._native.arrays import Array
from stream_som.engine.model import Model
from stream_som.engine.segments.counts import UNASSIGNED, Counts
from stream_som.engine.segments.grouping import GENERAL
from stream_som.engine.segments.registry import SLOTS
from stream_som.engine.topics.nodes import NO_NODE, Kind
from stream_som.output.assignments import moment
from stream_som.settings import Settings

TOP, _TOP_PAGES = 5, 10
_FIRST_VIEW_PAGES = 200  # a segment
_Z = 1.96  # for a 95% interval
_DAY_SECONDS = 86_400
_ENOUGH_STEPS = 1000
_LEAST_LOYALTY = 0.03  # beyond chance


def conversion(conversions: int, converted: int, total: int) -> dict[str, Any]:
    """The share of some visitors who converted, with Wilson's interval."""
    middle = (converted + _Z**2 / 2) / (total + _Z**2)
    spread = (
        _Z * math.sqrt(converted * (1 - converted / max(total, 1)) + _Z**2 / 4) / (total + _Z**2)
    )
    return {
        "conversions": conversions,
        "converted": converted,
        "of_visitors": total,
        "rate": round(converted / max(total, 1), 5),
        "low": round(max(middle - spread, 0.0), 5),
        "high": round(min(middle + spread, 1.0), 5),
    }


class Description:
    """Use it at once, since it reads the live model."""

    def __init__(self, model: Model, counts: Counts, settings: Settings, now: int) -> None:
        self._model, self._counts, self._settings, self._now = model, counts, settings, now
        self._registry, self._nodes = model.segments.registry, model.topics.nodes
        self._survey = survey = model.segments.survey(steered=True)
        self._leads_to = self._registry.shown[self._nodes.records["slot"][survey.pages]]
        self.site = survey.site or None
        self._sections = self._busiest(survey.sections)[: settings.sections.max]

    def _busiest(self, nodes: Array) -> list[tuple[int, int]]:
        """Of one node for each row of the survey, the named ones, with where they mostly lead."""
        keys, inverse = np.unique(
            nodes.astype(np.int64) * SLOTS + self._leads_to, return_inverse=True
        )
        totals, leads = self._survey.sums(nodes, slice(None)), {}
        for key in keys[
            np.argsort(np.bincount(inverse, self._survey.weights), kind="stable")
        ].tolist():
            leads[key // SLOTS] = key % SLOTS
        named = (pair for pair in leads.items() if self._survey.is_named[pair[0]])
        return sorted(named, key=lambda pair: (-totals[pair[0]], pair[0]))

    @property
    def first_view_segments(self) -> dict[str, int]:
        """For each section, busiest first, where one page of it mostly leads a new visitor."""
        return {
            self._survey.label(node): int(self._registry.ids[slot]) for node, slot in self._sections
        }

    @property
    def unassigned_conversions(self) -> dict[str, int]:
        counts = self._counts.accounts["conversions"][UNASSIGNED].tolist()
        return dict(zip(self._settings.goals, counts, strict=False))

    def segments(self, top: int = TOP) -> list[dict[str, Any]]:
        """The live segments, largest first, each with its `top` sources and next segments."""
        if not self._model.is_ordered:
            return []
        shown = [slot for slot in self._registry.live if self._registry.shown[slot] == slot]
        folders = self._nodes.records["kind"][self._survey.folders] == Kind.FOLDER
        doors = [
            (f"{self._nodes.name(node)}/", slot)
            for node, slot in self._busiest(self._survey.folders * folders)
        ]
        doors += [
            (self._nodes.name(node), slot)
            for node, slot in self._busiest(self._survey.pages)[: _FIRST_VIEW_PAGES * len(shown)]
        ]
        entries = [
            self._sizes(slot, top)
            | self._reading(slot)
            | {"first_view_pages": [page for page, own in doors if own == slot][:_FIRST_VIEW_PAGES]}
            for slot in shown
        ]
        return sorted(entries, key=lambda entry: -entry["visitors"])

    def _sizes(self, slot: int, top: int) -> dict[str, Any]:
        registry, every = self._registry, self._counts.accounts
        members = [s for s in registry.live if registry.shown[s] == slot]
        accounts = every[members]
        totals = {name: accounts[name].sum(axis=0).tolist() for name in accounts.dtype.names or ()}
        days = max((self._now - every["since"][slot]) / _DAY_SECONDS, 1)
        daily = np.bincount(accounts["days"].ravel(), accounts["daily_visitors"].ravel())
        moves = np.bincount(registry.shown, totals["moves_to"]) * (
            np.arange(registry.shown.max() + 1) != slot
        )
        ids = np.flatnonzero(np.isin(registry.heirs, members))
        return {
            "id": int(registry.ids[slot]),
            "name": registry.name(slot),
            "born": moment(int(registry.born[slot] or every["since"][slot])),
            "share": totals["visitors"] / max(int(every["visitors"].sum()), 1),
            "visitors": totals["visitors"],
            "views": totals["views"],
            "daily_reach": round(float(totals["visitor_days"] / days), 1),
            "daily_visitors": [
                {"day": moment(day * _DAY_SECONDS)[:10], "visitors": int(daily[day])}
                for day in np.flatnonzero(daily).tolist()
            ],
            "cells": np.flatnonzero(registry.shown[self._model.map.slot_of_cell] == slot).tolist(),
            "top_referrers": [
                {"site": site, "visits": round(n)} for site, n in self._counts.sites.top(ids, top)
            ],
            "direct_visits": totals["direct_visits"],
            "next_segments": [
                {
                    "segment": int(registry.ids[other]),
                    "share": round(moves[other] / moves.sum(), 4),
                    "moves": int(moves[other]),
                }
                for other in np.argsort(-moves, kind="stable")[:top].tolist()
                if moves[other]
            ],
            "goals": {
                name: conversion(conversions, converted, converted + max(others, 0))
                for name, conversions, converted, others in zip(
                    self._settings.goals,
                    totals["conversions"],
                    totals["converted"],
                    totals["unconverted"],
                    strict=False,
                )
            },
        }

    def _reading(self, slot: int) -> dict[str, Any]:
        survey = self._survey
        return {
            "top_sections": [
                {"name": survey.label(node), "share": round(share, 4), "lift": round(lift, 2)}
                for node, share, lift in survey.typical(survey.sections, slot, TOP)
            ],
            "top_pages": [
                self._page(node) | {"share": round(share, 4), "lift": round(lift, 2)}
                for node, share, lift in survey.typical(survey.pages, slot, _TOP_PAGES)
            ],
            "first_view_sections": [
                survey.label(node) for node, own in self._sections if own == slot
            ],
        }

    def _page(self, node: int) -> dict[str, Any]:
        title = self._nodes.name(self._nodes.records["title"][node])
        return {"page": self._survey.label(node)} | ({"title": title} if title else {})

    def cell_pages(self) -> list[list[dict[str, Any]]]:
        """For each cell, the busiest pages that lead to it."""
        cells: list[list[dict[str, Any]]] = [[] for _ in self._model.map.slot_of_cell]
        for node, _ in self._busiest(self._survey.pages):
            if len(pages := cells[self._nodes.records["cell"][node]]) < TOP:
                pages.append(self._page(node))
        return cells

    def planes(self, count: int) -> dict[str, Array]:
        """For each of the busiest sections, how much each cell weighs its topics."""
        survey, planes = self._survey, {}
        for node, _ in self._sections[:count]:
            rows = survey.sections == node
            topics = np.einsum(
                "p,pk->k", survey.weights[rows], self._model.topics.mixes(survey.pages[rows])
            )
            planes[survey.label(node)] = np.einsum(
                "ck,k->c", self._model.map.weights, topics / topics.sum()
            )
        return planes

    def why_uninformative(self, steps_share: float) -> str:
        """The likely cause, if the segments tell nearly nothing of what visitors read next."""
        survey, progress = self._survey, self._model.progress[0]
        held, led = (
            np.bincount(slots, survey.weights, SLOTS) for slots in (survey.slots, self._leads_to)
        )
        loyalty = progress["loyal_steps"] / max(progress["steps"], 1) - (held * led).sum()
        aimless = progress["steps"] >= _ENOUGH_STEPS and loyalty < _LEAST_LOYALTY
        unshared = survey.weights[~survey.is_named[survey.pages]].sum()
        is_unread = unshared > 0.5 and (
            (survey.sections == NO_NODE).mean() > 0.5 or len(self._sections) < 2
        )
        # A page with one reader learns that reader's topics, which only looks like loyalty.
        aimless |= is_unread and unshared > 0.95 and held[GENERAL] > 0.5
        if not (aimless or held[GENERAL] > 0.95 or len(self._registry.live) == 1):
            return ""
        if steps_share < 0.1:
            return (
                "nearly every visitor views one page only; if people do read on, their ids change"
                " between pages, so set identity.cookie"
            )
        if survey.sums(survey.pages, slice(None)).max() > 0.5:
            return (
                "one page has most of the views; if its query tells pages apart, set"
                " sections.query_keys"
            )
        if is_unread:
            return (
                "most pages have too few readers, and their URLs do not tell their topics; log"
                " titles, or give sections.categories"
            )
        return (
            "all visitors read much the same mix of pages; if a proxy makes many people one"
            " visitor, set identity.trusted_proxies or identity.cookie"
        )
