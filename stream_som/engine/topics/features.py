"""Finds each viewed page's node, and links a new page to its folders, category and words.

`shop.example/blog/2026/baking/sourdough-starter.html` has the folders `shop.example`,
`shop.example/blog` and `shop.example/blog/baking`, and the words `sourdough` and `starter`.
Letter case never counts. Scripts that use no spaces are read two characters at a time.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.jit import helper, inlined, kernel
from stream_som._native.scan import DOT, SLASH, copy, digest, find, is_digit, peek, prefetch
from stream_som._native.tally import MIN_VISITORS
from stream_som.engine.topics.nodes import (
    MAX_FOLDERS,
    MAX_WORDS,
    NAME_BYTES,
    Kind,
    NodeArrays,
    earns_name,
    is_full,
    node_for,
)

_TEXT_BYTES = 2048  # of a longer text, the rest makes no feature and keeps its letter case
_SHORTEST_WORD = 3  # bytes
_LONGEST_NUMBER = 4  # digits. A short number may be a category, as in /shop/12/item/3456.
_LONGEST_EXTENSION = 6  # with its dot
_MASK, _QUERY = b"_?"  # what a masked part and a chosen query key start with


class Script(IntEnum):
    """How a character joins its neighbours into words."""

    BREAK = 0
    SPELLED = 1  # a run of these is a word
    KATAKANA = 2  # so is a run of these
    UNSPACED = 3  # each two in a row are a word


def _scripts() -> Array:
    scripts = np.full(1 << 16, Script.SPELLED, np.uint8)
    scripts[:0xC0] = [chr(code).isalnum() for code in range(0xC0)]
    scripts[0x2000:0x30A0] = Script.BREAK  # punctuation, and the hiragana of Japanese grammar
    scripts[0xFF00:0xFF21] = Script.BREAK
    scripts[0x30A1:0x3100] = Script.KATAKANA
    scripts[0x30FB] = Script.BREAK
    for first, last in ((0x0E00, 0x0F00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3400, 0xA000)):
        scripts[first:last] = Script.UNSPACED  # Thai and Lao, Burmese, Khmer, Chinese
    return scripts


def _lower_cases() -> Array:
    """For each character of two bytes or fewer, its lower case if that is as long."""
    pairs = ((chr(code), chr(code).lower()) for code in range(0x800))
    return np.array([ord(b if len(a.encode()) == len(b.encode()) else a) for a, b in pairs])


class Workspace(NamedTuple):
    scripts: Array
    lower_cases: Array
    folded: Array  # the text in hand, in lower case
    folder: Array  # the name of the folder in hand

    @classmethod
    def new(cls) -> "Workspace":
        return cls(_SCRIPTS, _LOWER_CASES, *np.empty((2, _TEXT_BYTES + 1), np.uint8))


class PageTexts(NamedTuple):
    pages: Texts
    categories: Texts
    titles: Texts


_SCRIPTS, _LOWER_CASES = _scripts(), _lower_cases()


@inlined
def _fold(texts: Texts, row: int, work: Workspace) -> tuple[Array, Array]:
    """A row's text as it was written, and in lower case."""
    text = texts.data[texts.starts[row] : min(texts.ends[row], texts.starts[row] + _TEXT_BYTES)]
    folded, bits = work.folded[: len(text)], 0
    for at in range(len(text)):
        folded[at] = text[at] + 32 * (65 <= text[at] <= 90)
        bits |= text[at]
    for at in range(len(text) - 1 if bits >= 0x80 else 0):
        if 0xC2 <= text[at] < 0xE0 and text[at + 1] >> 6 == 2:
            code = work.lower_cases[(text[at] & 0x1F) << 6 | text[at + 1] & 0x3F]
            folded[at], folded[at + 1] = 0xC0 | code >> 6, 0x80 | code & 0x3F
    return text, folded


@helper
def _count(nodes: NodeArrays, key: int, kind: int, person: int, name: Array) -> int:
    """The node of a key, with one more person counted towards its name."""
    node, _ = node_for(nodes, key, kind)
    if earns_name(nodes.records[node], person):
        length = copy(name, 0, min(len(name), NAME_BYTES), nodes.names[node], 0)
        nodes.records[node].name_bytes = length
    return node


@helper
def _link(links: Array, node: int) -> None:
    """Put a node in the first free place, unless it is there already."""
    for k in range(len(links)):
        if links[k] == node or not links[k]:
            links[k] = node
            return


@inlined
def _character(text: Array, at: int, scripts: Array) -> tuple[int, int]:
    """The script of the UTF-8 character at a place, and where it ends."""
    lead, code = text[at], 0
    stop = at + 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)
    if stop > len(text) or lead >= 0xF0:
        return Script.BREAK.value, stop
    for k in range(at, stop):
        code = code << 6 | text[k] & (0x3F if k > at else 0xFF >> (stop - at + (lead >= 0xC0)))
    return int(scripts[code]), stop


@helper
def _digits(text: Array) -> int:
    digits = 0
    for byte in text:
        digits += is_digit(byte)
    return digits


@helper
def _add_word(nodes: NodeArrays, words: Array, word: Array, person: int) -> None:
    if not words[MAX_WORDS - 1]:
        key = digest(word, 0, len(word), Kind.WORD.value)
        _link(words, _count(nodes, key, Kind.WORD.value, person, word))


@helper
def _add_words(nodes: NodeArrays, words: Array, text: Array, person: int, scripts: Array) -> None:
    first = at = 0
    before = Script.BREAK.value
    while at <= len(text):
        script, stop = _character(text, at, scripts) if at < len(text) else (0, at + 1)
        if script == before == Script.UNSPACED.value:
            _add_word(nodes, words, text[first:stop], person)
            first = at
        elif script != before:
            is_word = Script.BREAK.value < before < Script.UNSPACED.value
            if is_word and at - first >= _SHORTEST_WORD and not _digits(text[first:at]):
                _add_word(nodes, words, text[first:at], person)
            first = at
        before, at = script, stop


@helper
def _read_url(
    nodes: NodeArrays, links: Any, text: Array, folded: Array, person: int, work: Workspace
) -> None:
    end = len(text)
    at = find(text, SLASH, 0, end)
    length, key = copy(folded, 0, at, work.folder, 0), digest(folded, 0, at, Kind.HOST.value)
    links.folders[0], depth = _count(nodes, key, Kind.HOST.value, person, folded[:at]), 1
    while at < end:
        start, at = at + 1, find(text, SLASH, at + 1, end)
        part, lead = folded[start:at], peek(text, start, at)
        digits = _digits(part) * (lead != _QUERY)
        if lead == _MASK and (len(part) == 1 or digits):
            continue
        if at == end:
            stem = find(part, DOT, max(len(part) - _LONGEST_EXTENSION, 1), len(part))
            _add_words(nodes, links.words, part[:stem], person, work.scripts)
        elif digits == len(part) <= _LONGEST_NUMBER:
            _add_word(nodes, links.words, part, person)
        elif 2 * digits <= len(part) and depth < MAX_FOLDERS - 1:  # else it is an id or a date
            key = digest(folded, start, at, key)
            length = copy(text, start - 1, at, work.folder, length)
            links.folders[depth] = _count(
                nodes, key, Kind.FOLDER.value, person, work.folder[:length]
            )
            links.is_navigation |= nodes.records[links.folders[depth]].is_navigation
            depth += 1


@helper
def _describe(
    nodes: NodeArrays, page: int, texts: PageTexts, view: Any, work: Workspace, links: Any
) -> None:
    """Count a person for a page and for each of its parts, and list those in `links`."""
    record, person = nodes.records[page], view.person
    text, folded = _fold(texts.pages, view.row, work)
    _count(nodes, record.key, Kind.PAGE.value, person, text)
    _read_url(nodes, links, text, folded, person, work)
    text, folded = _fold(texts.categories, view.row, work)
    if len(text):
        key = digest(folded, 0, len(text), Kind.CATEGORY.value)
        links.learns_as = _count(nodes, key, Kind.CATEGORY.value, person, text)
        _link(links.folders, links.learns_as)
    text, folded = _fold(texts.titles, view.row, work)
    if len(text):
        _add_words(nodes, links.words, folded, person, work.scripts)
        # A title can be personal, so it too needs five people who all saw it.
        title = _count(
            nodes, digest(text, 0, len(text), record.key), Kind.TITLE.value, person, text
        )
        if not record.title or nodes.records[title].people > nodes.records[record.title].people:
            record.title = title


@kernel
def find_pages(
    nodes: NodeArrays,
    texts: PageTexts,
    views: Array,
    age: int,
    categories_bind: bool,
    work: Workspace,
    spare: Array,
    out: Array,
) -> int:
    """Write each view's page node to `out`. Returns how many were done before the table filled.

    `age` counts the views before these. With `categories_bind`, the pages of a category learn as
    one. `spare` is one node record.
    """
    pages, categories, titles = texts
    for k in range(len(views)):
        if is_full(nodes):
            return k
        view, row, nodes.cursor[0].age = views[k], views[k].row, age + k
        prefetch(pages.data, pages.starts[views[min(k + 8, len(views) - 1)].row])
        key = digest(categories.data, categories.starts[row], categories.ends[row], 0)
        _, folded = _fold(pages, row, work)
        key = digest(pages.data, pages.starts[row] + len(folded), pages.ends[row], key)
        page, is_new = node_for(nodes, digest(folded, 0, len(folded), key), Kind.PAGE.value)
        record, out[k] = nodes.records[page], page
        record.views += 1.0
        untitled = nodes.records[record.title].people < MIN_VISITORS
        if record.people < MIN_VISITORS or (untitled and titles.ends[row] > titles.starts[row]):
            # A page's links never change, so that how lines are batched cannot matter.
            spare[0] = nodes.records[0]
            _describe(nodes, page, texts, view, work, record if is_new else spare[0])
            if is_new and not (categories_bind and record.learns_as):
                record.learns_as = page
    return len(views)
