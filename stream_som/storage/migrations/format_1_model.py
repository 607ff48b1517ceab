"""The model and each visitor's assignment, from format 1 to format 2.

Format 1 had no topics. Its sections go into `engine["sections"]`, from which the learner starts.
"""

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.state import State, require, require_range

# A model with segments counts as so old, and is first fitted again after as many new views.
_ADOPTED_AGE = 15_000
_NAMED_MARK = "\x02"
_GOALS, _MIN_VISITORS = 8, 5
_HELD = [
    ("held_today", "i8"),
    ("segment", "u4"),
    ("distance", "f4"),
    ("cell", "i2"),
    ("day", "u2"),
    ("goals", "u1"),
]
_ACCOUNTS = ("visitors", "views", "switches", "visitor_days", "since", "conversions", "converted")
_FRESH_MODEL = (
    "topics",
    "normalizer",
    "habit",
    "echoes",
    "margin",
    "progress",
    "sample",
    "fitted_at",
    "revised_at",
    "reviewed_at",
    "must_fit",
    "novelty",
)


def upgrade(engine: State, settings: State) -> None:
    """Call this before the table of visitors is upgraded."""
    settings.pop("sections.split_share", None)
    old, ledger, table = engine["model"], engine.pop("ledger"), engine["visitors"]
    registry, records = old["registry"], table["records"]
    require_range(registry["heirs"], 0, len(registry["ids"]), "an heir")  # bincount trusts them
    engine["sections"] = _sections(old, table) if engine["ordered"] else _waiting_sections(engine)
    table["columns"] = _columns(records, registry["heirs"])
    del table["histories"]
    engine["counts"] = {name: ledger[name] for name in ("hits", "sites", "known_views")}
    engine["counts"]["accounts"] = _accounts(
        ledger["accounts"], table["columns"]["held"], registry["heirs"]
    )
    # The goals of waiting views were counted as unassigned, and now count when the warm-up ends.
    reached = np.unpackbits(engine["waiting"]["goals"][:, None], axis=1, bitorder="little")
    engine["counts"]["accounts"]["conversions"][-1] -= reached.sum(axis=0, dtype=np.int64)
    engine["model"] = dict.fromkeys(_FRESH_MODEL) | {
        "age": _ADOPTED_AGE
        if len(registry["heirs"]) > 2
        else min(engine["learned"], settings["map.warmup"]),
        "map": {
            "grid": None,
            "slot_of_cell": old["map"]["slot_of_cell"],
            "page_sums": None,
            "lately": None,
        },
        "segments": {
            "registry": _registry(registry),
            "readings": None,
            "centres": None,
            "awake_at": None,
        },
    }
    times = records["time"]
    since = ledger["accounts"]["since"]
    first = np.append(since[since > 0], times)
    engine.update(drift=None, has_stale=None, last_time=int(times.max(initial=0)))
    engine["first_time"] = int(first.min()) if len(first) else 0


def _registry(old: State) -> State:
    titles = [{part: _word(part) for part in title} for title in old["titles"]]
    kept = {name: old[name] for name in ("ids", "heirs", "retired")}
    return kept | {"titles": titles, "born": None, "labelled": None, "inherited": None}


def _word(section: str) -> str:
    """A word was written `/folder/*word*`."""
    return section.split("*")[-2] if section.count("*") == 2 else section


def _columns(records: Array, heirs: Array) -> State:
    held, profile = (
        np.zeros(len(records), _HELD),
        np.zeros(len(records), [("patch", "u1"), ("teaches", "?")]),
    )
    for name, _ in _HELD:
        held[name] = records[name]
    profile["patch"], profile["teaches"] = np.append(0, heirs + 1)[records["segment"]], True
    return {"held": held, "profile": profile}


def _accounts(old: Array, held: Array, heirs: Array) -> Array:
    """A rate was over all who had ever passed through a segment. Now each visitor counts once."""
    accounts = np.zeros(
        len(old), [*((name, old.dtype[name]) for name in _ACCOUNTS), ("unconverted", "i8", _GOALS)]
    )
    for name in _ACCOUNTS:
        accounts[name] = old[name]
    held = held[held["segment"] > 0]
    for goal in range(_GOALS):
        others = held["segment"][held["goals"] >> goal & 1 == 0]
        accounts["unconverted"][:, goal] = np.bincount(heirs[others - 1], minlength=len(old))
    return accounts


def _described(trails: list[str]) -> State:
    """For each section, a page that has the section's folder, word or category, and no other."""
    pages, categories = [], []
    for trail in trails:
        folder, _, last = trail.rpartition("/")
        named = trail.startswith(_NAMED_MARK)
        categories.append(trail[1:] if named else "")
        if named or not last:
            pages.append("/" if named or not trail else trail)
        else:
            pages.append(f"{folder}/{_word(last)}.html" if "*" in last else f"{trail}/{last}")
    return {
        "pages": [page if trail else "/_" for page, trail in zip(pages, trails, strict=True)],
        "categories": categories,
    }


def _sections(model: State, table: State) -> State:
    sections = model["sections"]
    return _described(sections["trails"]) | {
        "ordered": True,
        "slots": model["registry"]["slot_of_section"],
        "views": sections["views"],
        "histories": table["histories"],
    }


def _waiting_sections(engine: State) -> State:
    """In the warm-up there were only candidates. A view goes to its deepest one that has a name."""
    tally, table = engine["model"]["sections"]["tally"], engine["visitors"]
    entries = np.flatnonzero(tally["entries"]["visitors"] == _MIN_VISITORS)
    lengths, keys = (tally["entries"][name][entries].tolist() for name in ("length", "key"))
    trails = [
        tally["names"][entry, :length].tobytes().decode(errors="ignore")
        for entry, length in zip(entries, lengths, strict=True)
    ]
    numbers = {key: number for number, key in enumerate(keys, 2)}
    rows = {
        key: row
        for row, key in enumerate(Texts.of(table["ids"]["lines"].tobytes()).hashes().tolist())
    }
    histories = np.zeros_like(table["histories"])
    require(len(engine["waiting"]) == len(engine["waiting_candidates"]), "waiting does not add up")
    for key, (page, *parts) in zip(
        engine["waiting"]["key"].tolist(), engine["waiting_candidates"].tolist(), strict=True
    ):
        if key in rows:
            words, (host, *folders) = parts[:8], parts[8:]
            named = (
                numbers[part] for part in (page, *folders[::-1], *words, host) if part in numbers
            )
            histories[rows[key]] = [next(named, 1), *histories[rows[key], :-1]]
    return _described(["", *trails]) | {
        "ordered": False,
        "slots": np.zeros(len(trails) + 1, np.int64),
        "histories": histories,
    }
