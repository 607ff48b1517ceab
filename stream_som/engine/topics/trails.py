"""Turns a page into the candidate sections that hold it, and counts them.

`/blog/2026/03/sourdough-starter.html` is held by its host, by `/blog`, by the page
`/blog/sourdough-starter`, and by the words `/blog/*sourdough*` and `/blog/*starter*`.
"""

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.jit import helper, inlined, kernel
from stream_som._native.scan import (
    COLON,
    DASH,
    DOT,
    SLASH,
    copy,
    digest,
    find,
    is_digit,
    mix,
    peek,
)
from stream_som._native.tally import NAME_BYTES, count, locate, store_name
from stream_som.traffic.pages import KEY_MARK, NAMED_MARK, TRAIL_MARK

# The columns of a view's candidates. An unused one is zero.
PAGE, WORDS, FOLDERS, CANDIDATES = 0, 1, 9, 16

WORD_BREAKS = "-_+ "

_TRAIL, _NAMED, _KEY = (ord(mark) for mark in (TRAIL_MARK, NAMED_MARK, KEY_MARK))
_STAR, _AT = b"*@"
_BREAKS = tuple(WORD_BREAKS.encode())
_WORD_SEED = 0x5EED
_CENTURIES = (tuple(b"19"), tuple(b"20"))


@inlined
def _splits_words(byte: int) -> bool:
    return byte in _BREAKS


@inlined
def _digits(text: Array, start: int, end: int) -> int:
    """How many digits a part holds. An e-mail or IPv6 address counts as all digits."""
    digits = 0
    for at in range(start, end):
        byte = peek(text, at, end)
        digits += end - start if byte == _AT else is_digit(byte) + 2 * (byte == COLON)
    return digits


@inlined
def _is_id(digits: int, length: int) -> bool:
    """A number, date or hash says nothing of a page's topic, but `sts-69` does."""
    return digits >= length or (length >= 7 and digits * 5 >= length * 2)


@inlined
def _stem(text: Array, start: int, end: int) -> tuple[int, int]:
    """A page's name without its extension, or a serial number at either end."""
    stop = find(text, DOT, max(start + 1, end - 7), end)
    if is_digit(peek(text, stop + 1, end)):
        stop = end
    cut = stop
    while cut > start and is_digit(text[cut - 1]):
        cut -= 1
    if cut < stop and (stop < end or stop - cut >= 3):
        stop = cut - (cut > start and _splits_words(text[cut - 1]))
    cut = start
    while is_digit(peek(text, cut, stop)) or (cut > start and peek(text, cut, stop) == DASH):
        cut += 1
    return (cut if cut > start and text[cut - 1] == DASH else start), stop


@inlined
def _count(
    entries: Array, names: Array, view: Array, key: int, parent: int, name: Array, length: int
) -> bool:
    """Count one candidate. Returns whether it is a section."""
    if not len(names):
        return False
    entry, earned = count(entries, key, parent, view[0].importance, view[0].key)
    if earned:
        store_name(entries, names, entry, name, 0, length)
    return bool(entry >= 0 and entries[entry].pin > 0)


@inlined
def _append(name: Array, length: int, text: Array, start: int, end: int, word: bool) -> int:
    """Write a part after the first `length` bytes of a name, and return the new length."""
    length = min(length, NAME_BYTES)
    name[length], name[length + 1] = SLASH, _STAR
    length = copy(text, start, min(end, start + NAME_BYTES), name, length + 1 + word)
    name[length] = _STAR
    return length + word


@helper
def _count_words(
    entries: Array,
    names: Array,
    view: Array,
    slug: Array,
    parent: int,
    name: Array,
    length: int,
    keys: Array,
) -> None:
    first = words = 0
    for cut in range(len(slug) + 1):
        if cut == len(slug) or _splits_words(slug[cut]):
            if 3 <= cut - first < len(slug) and words < len(keys) and not _digits(slug, first, cut):
                keys[words] = digest(slug, first, cut, parent ^ _WORD_SEED)
                size = _append(name, length, slug, first, cut, True)
                _count(entries, names, view, keys[words], parent, name, size)
                words += 1
            first = cut + 1


@kernel
def count_trails(
    entries: Array, names: Array, pages: Texts, views: Array, name: Array, candidates: Array
) -> None:
    """Fill in each view's candidates. Unless `names` is empty, count them too."""
    text = pages.data
    for index in range(len(views)):
        view, keys = views[index : index + 1], candidates[index]
        start, end = pages.starts[view[0].row], pages.ends[view[0].row]
        mark = find(text, _TRAIL, start, end)
        start = mark + 1 if mark < end else start
        at = end if text[start] == _NAMED else find(text, SLASH, start, end)
        parent = keys[FOLDERS] = digest(text, start, at, 0)
        length = copy(text, start, min(at, start + NAME_BYTES), name, 0)
        _count(entries, names, view, parent, 0, name, length)
        folders, words, dated, home = FOLDERS + 1, WORDS, False, end - at == 1
        while at < end and folders < CANDIDATES:
            start, at = at + 1, find(text, SLASH, at + 1, end)
            chosen = peek(text, start, at) == _KEY
            last = at == end
            start, stop = _stem(text, start, at) if last and not chosen else (start, at)
            digits = _digits(text, start, stop)
            if _is_id(digits, stop - start) and not (chosen or home):
                # A short number before the last part may be a category: /shop/12/item/3456.
                dated = dated or (digits == 4 and (text[start], text[start + 1]) in _CENTURIES)
                if digits == stop - start <= 6 and not (last or dated) and words < FOLDERS:
                    keys[words] = digest(text, start, stop, parent ^ _WORD_SEED)
                    size = _append(name, length, text, start, stop, True)
                    _count(entries, names, view, keys[words], parent, name, size)
                    words += 1
                continue
            key = digest(text, start, stop, parent)
            keys[PAGE if last else folders] = key
            size = _append(name, length, text, start, stop, False)
            is_section = _count(entries, names, view, key, parent, name, size)
            if not last:
                parent, length, folders = key, size, folders + 1
            elif not (is_section or chosen):
                _count_words(
                    entries,
                    names,
                    view,
                    text[start:stop],
                    parent,
                    name,
                    length,
                    keys[words:FOLDERS],
                )


@inlined
def _section(entries: Array, key: int) -> int:
    entry = locate(entries, key) if key else -1
    return int(entries[entry].pin) if entry >= 0 else 0


@kernel
def choose_sections(
    entries: Array, candidates: Array, views: Array, focus: Array, sections: Array
) -> None:
    """The page's own section, else its most telling word, else its deepest folder."""
    for view in range(len(candidates)):
        keys = candidates[view]
        best = _section(entries, keys[PAGE])
        if not best:
            top = -1.0
            for column in range(WORDS, FOLDERS):
                word = _section(entries, keys[column])
                # A tie is broken by lot, so that every word gets tried.
                lot = mix(keys[column], views[view].key + views[view].views) & 0xFF
                if word and focus[word] + lot * 1e-9 > top:
                    best, top = word, focus[word] + lot * 1e-9
        column = CANDIDATES - 1
        while not best and column >= FOLDERS:
            best, column = _section(entries, keys[column]), column - 1
        sections[view] = best


def name_buffer() -> Array:
    return np.empty(2 * NAME_BYTES + 4, np.uint8)
