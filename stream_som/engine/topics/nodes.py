"""The bounded table of what topics are learned for: pages, and their folders and words.

A node is a hash until five different people have asked for it. Only then is its text kept.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.jit import inlined, kernel
from stream_som._native.scan import widened
from stream_som._native.state import State, Stateful, in_layout, require, require_range
from stream_som._native.tally import MIN_VISITORS

MAX_NODES = 1 << 16
MAX_FOLDERS, MAX_WORDS = 6, 12
NAME_BYTES = 240
NO_NODE = 0

_INDEX_MASK = 2 * MAX_NODES - 1
_KEPT_NODES = MAX_NODES * 5 // 8  # after an eviction
_NODES_PER_VIEW = MAX_FOLDERS + MAX_WORDS + 2


class Kind(IntEnum):
    FREE = 0
    PAGE = 1
    HOST = 2
    FOLDER = 3
    CATEGORY = 4
    WORD = 5
    TITLE = 6


NODE = np.dtype(
    [
        ("key", "i8"),
        ("views", "f4"),  # halved at each eviction
        ("goals", "f4"),  # views that were soon followed by a goal, halved likewise
        ("lessons", "f4"),  # the sum of its topic counts
        ("guess_views", "f4"),  # how many lessons its guess is worth
        ("sequels", "f4"),  # the sum of its counts of what is read next
        ("born", "u4"),  # the views before its first, modulo 2**32
        ("placed_at", "u4"),  # the revision of its last view. `slot` and `cell` are as of then.
        ("generation", "u2"),  # rises when the node is freed, which voids references to it
        ("learns_as", "u2"),  # the page itself, or the category that a user has put it in
        ("title", "u2"),
        ("cell", "u2"),  # where this page alone leads a visitor
        ("slot", "u1"),  # the segment of that cell
        ("kind", "u1"),  # a `Kind`
        ("is_navigation", "?"),
        ("people", "u1"),  # up to `MIN_VISITORS`
        ("marks", "u2", MIN_VISITORS),  # tell those people apart
        ("name_bytes", "u2"),
        ("folders", "u2", MAX_FOLDERS),  # from the host down, then the category
        ("words", "u2", MAX_WORDS),
    ],
    align=True,
)

PAGE_REF = np.dtype([("node", "u2"), ("generation", "u2"), ("slot", "u1"), ("tick", "u1")])
"""A view of a page. Once the page is evicted, the segment that it led to stands in for it.

`tick` tells roughly when it was: the count of views before it over `TICK_VIEWS`, modulo 256.
"""
TICK_VIEWS = 512

CURSOR = np.dtype([("end", "i8"), ("next_free", "i8"), ("count", "i8"), ("age", "i8")])


class NodeArrays(NamedTuple):
    records: Array
    names: Array
    slots: Array  # open addressing, from a key to its node
    cursor: Array  # one element


class Nodes(Stateful):
    def __init__(self) -> None:
        self.records = np.zeros(MAX_NODES, NODE)
        self._names = np.zeros((MAX_NODES, NAME_BYTES), np.uint8)
        self._cursor = np.array([(1, 1, 1, 0)], CURSOR)
        slots = np.zeros(_INDEX_MASK + 1, np.uint16)
        self.arrays = NodeArrays(self.records, self._names, slots, self._cursor)

    @property
    def used(self) -> Array:
        """The records up to the last one that was ever used."""
        return self.records[: self._cursor["end"][0]]

    def named(self, *kinds: Kind) -> Array:
        """The nodes of some kinds whose text is known."""
        used = self.used
        known = np.flatnonzero(used["name_bytes"])
        return known[np.isin(used["kind"][known], kinds)]

    def name(self, node: int) -> str:
        """`host/path` for a page or folder. It is empty until five people share the node."""
        # A cut may fall inside a character.
        name = self._names[node, : self.records["name_bytes"][node]]
        return name.tobytes().decode(errors="ignore")

    def alive(self, refs: Array) -> Array:
        """The node of each reference, or `NO_NODE` if its page has been evicted."""
        nodes = refs["node"]
        return np.asarray(nodes * (self.records["generation"][nodes] == refs["generation"]))

    def parts(self, pages: Array) -> Array:
        """A row for each page: the page, its folders and its words, padded with `NO_NODE`."""
        folders, words = self.records["folders"][pages], self.records["words"][pages]
        return np.concatenate([pages[:, None].astype(np.uint16), folders, words], axis=1)

    def least_read(self) -> Array:
        """The nodes to free when the table is full. A folder or word weighs what its pages do."""
        used, weights = self.used, np.zeros(len(self.used), np.float32)
        _weigh(used, weights)
        used["views"] /= 2
        used["goals"] /= 2
        return np.flatnonzero(weights <= np.partition(weights, -_KEPT_NODES)[-_KEPT_NODES])

    def unused(self) -> Array:
        """The folders, words and titles that belong to no page any more."""
        weights = np.zeros(len(self.used), np.float32)
        _weigh(self.used, weights)
        return np.flatnonzero(weights == 0)

    def free(self, nodes: Array) -> None:
        nodes = nodes[self.records["kind"][nodes] != Kind.FREE]
        generations = self.records["generation"][nodes] + 1
        self._names[nodes[self.records["name_bytes"][nodes] > 0]] = 0
        self.records[nodes] = 0
        self.records["generation"][nodes] = generations
        _reindex(self.arrays)

    def unname(self, nodes: Array) -> None:
        self.records["name_bytes"][nodes] = self._names[nodes] = 0

    def state(self) -> State:
        named = self.used["name_bytes"] > 0
        return {"records": self.used, "names": self._names[: len(named)][named]}

    def restore(self, state: State) -> None:
        records = in_layout(state["records"], NODE, "nodes")
        require(records.ndim == 1 and 0 < len(records) <= MAX_NODES, "nodes has the wrong size")
        require(records["kind"][NO_NODE] == Kind.FREE, "node 0 is in use")
        for links in ("folders", "words", "title", "learns_as"):
            require_range(records[links], 0, len(records), f"a node's {links}")
        require_range(records["name_bytes"], 0, NAME_BYTES + 1, "a name's length")
        require_range(records["people"], 0, MIN_VISITORS + 1, "a node's people")
        require_range(records["kind"], 0, len(Kind), "a node's kind")
        self.records[: len(records)] = records
        self._names[np.flatnonzero(records["name_bytes"])] = state["names"]
        self._cursor["end"] = len(records)
        _reindex(self.arrays)


@inlined
def is_full(nodes: NodeArrays) -> bool:
    return bool(nodes.cursor[0].count + _NODES_PER_VIEW > MAX_NODES)


@inlined
def _slot_of(nodes: NodeArrays, key: int) -> int:
    slot = key & _INDEX_MASK
    while nodes.slots[slot] and nodes.records[nodes.slots[slot]].key != key:
        slot = (slot + 1) & _INDEX_MASK
    return slot


@inlined
def node_for(nodes: NodeArrays, key: int, kind: int) -> tuple[int, bool]:
    """The node of a key, and whether it had to be added."""
    slot = _slot_of(nodes, key)
    if nodes.slots[slot]:
        return widened(nodes.slots[slot]), False
    cursor = nodes.cursor[0]
    while nodes.records[cursor.next_free].kind != Kind.FREE.value:
        cursor.next_free += 1
    node = nodes.slots[slot] = cursor.next_free
    nodes.records[node].key, nodes.records[node].kind = key, kind
    nodes.records[node].born = cursor.age
    cursor.count, cursor.end = cursor.count + 1, max(cursor.end, node + 1)
    return int(node), True


@inlined
def earns_name(record: Any, person: int) -> bool:
    """Count a person. Returns whether they are the fifth."""
    if record.people == MIN_VISITORS:
        return False
    for k in range(record.people):
        if record.marks[k] == person & 0xFFFF:
            return False
    record.marks[record.people] = person & 0xFFFF
    record.people += 1
    if record.people == MIN_VISITORS:
        for k in range(MIN_VISITORS):
            record.marks[k] = 0
    return bool(record.people == MIN_VISITORS)


@inlined
def learner_of(records: Array, ref: Any) -> int:
    """The node that learns for a view's page, or `NO_NODE` if the page has been evicted."""
    record = records[ref.node]
    return widened(record.learns_as) if record.generation == ref.generation else NO_NODE


@kernel
def _weigh(records: Array, weights: Array) -> None:
    for page in range(len(records)):
        record = records[page]
        if record.kind == Kind.PAGE.value:
            weight = float(record.views) + 1e-6  # above zero, however long ago it was read
            weights[page] += weight
            weights[record.title] += weight
            for k in range(MAX_FOLDERS):
                weights[record.folders[k]] += weight
            for k in range(MAX_WORDS):
                weights[record.words[k]] += weight


@kernel
def _reindex(nodes: NodeArrays) -> None:
    """Index the nodes in use, and cut their links to freed ones."""
    records, cursor = nodes.records, nodes.cursor[0]
    for slot in range(len(nodes.slots)):
        nodes.slots[slot] = NO_NODE
    cursor.next_free = cursor.count = 1
    for node in range(1, cursor.end):
        record = records[node]
        if record.kind == Kind.FREE.value:
            continue
        nodes.slots[_slot_of(nodes, record.key)] = node
        cursor.count += 1
        record.title *= records[record.title].kind != Kind.FREE.value
        if record.learns_as and records[record.learns_as].kind == Kind.FREE.value:
            record.learns_as = node
        for k in range(MAX_FOLDERS):
            record.folders[k] *= records[record.folders[k]].kind != Kind.FREE.value
        for k in range(MAX_WORDS):
            record.words[k] *= records[record.words[k]].kind != Kind.FREE.value
