"""Puts the built-in formats and the user's settings into the tables that the kernel reads."""

import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import byte_array
from stream_som.errors import UserError
from stream_som.logs import templates
from stream_som.logs.fields import NO_FIELD, Form, field_number
from stream_som.logs.formats.keys import COOKIE_KEYS, HEADER_OBJECTS, KEYS, LABELS, WRAPPERS
from stream_som.logs.formats.text import LAST_TEMPLATES, TABLES, TEMPLATES
from stream_som.logs.formats.variables import NGINX_VARIABLES
from stream_som.logs.formats.words import WORDS, Word
from stream_som.logs.kernels.names import OBJECT_MARK, hash_of, name_table
from stream_som.logs.pasted import Pasted, read_pasted, variable_name
from stream_som.logs.templates import Kind, Meaning, Step, Templates
from stream_som.settings.logs import Logs
from stream_som.settings.traffic import Identity, Privacy

_W3C_HEADER = "#fields:"
_BUILT_IN_NAMES = ("", "auto", "common", "combined", "json")

# What the user names outranks what is built in, whose ranks are all below these.
_PASTED_RANK, _COOKIE_RANK, _NAMED_RANK = 1000, 2000, 3000
_BUILT_IN_RANKS = 500
_CACHED_HEADERS = 16  # merged files may take turns line by line

LABEL = np.dtype([("start", "i4"), ("end", "i4"), ("field", "i4"), ("rank", "i4")])

Keys = tuple[tuple[str, Meaning], ...]


class Labels(NamedTuple):
    """The names that are looked for in cookies and after a template's end, as `name=value`."""

    entries: Array  # of `LABEL`
    names: Array
    consent: Array  # the value of the consent cookie that means yes


class Grammar(NamedTuple):
    """All that the kernel knows of formats."""

    templates: Templates
    keys: Array  # a table of `names.ENTRY`
    words: Array  # the same
    labels: Labels
    has_time_format: bool  # so a time that the kernel cannot read may still be one


class Formats:
    """The formats that some settings allow."""

    def __init__(self, logs: Logs, identity: Identity, privacy: Privacy) -> None:
        consent_name, _, consent = (part.strip() for part in privacy.consent_cookie.partition("="))
        if privacy.consent_cookie and not (consent_name and consent):
            raise UserError("privacy.consent_cookie must be NAME=VALUE, such as consent=yes")
        cookies = [
            (name, Meaning(field, _COOKIE_RANK))
            for name, field in ((identity.cookie, "visitor"), (consent_name, "consent"))
            if name
        ]
        own_id = [(identity.field, Meaning("visitor", _NAMED_RANK))] if identity.field else []
        own_keys = [
            *own_id,
            *((key, _named(field)) for field, key in logs.fields.items() if key),
            *((key.format(name), meaning) for name, meaning in cookies for key in COOKIE_KEYS),
        ]
        variables = dict(_ranked(NGINX_VARIABLES))
        variables |= {variable_name(f"cookie_{name}"): meaning for name, meaning in cookies}
        variables |= {variable_name(name.lstrip("$")): meaning for name, meaning in own_id}

        text = logs.format.strip()
        is_header = text.lower().startswith(_W3C_HEADER)
        pasted = Pasted([], [], "")
        if not is_header and text not in _BUILT_IN_NAMES:
            pasted = read_pasted(text, variables)
        own_keys += [(key, m._replace(rank=m.rank + _PASTED_RANK)) for key, m in pasted.keys]
        self.time_format = logs.time_format or pasted.time_format
        self._meanings = _by_hash(tuple(own_keys))
        self._steps = [self._w3c_steps(text)] if is_header else [pasted.steps] * bool(pasted.steps)
        self._grammar = Grammar(
            _packed(self._steps),
            _key_table(tuple(own_keys)),
            _word_table(logs.page_events),
            _labels([*cookies, *_ranked(LABELS)], consent),
            bool(self.time_format),
        )
        self.under = functools.lru_cache(maxsize=_CACHED_HEADERS)(self._under)
        """The grammar for the lines after a W3C `#Fields:` line, if any."""

    def meaning(self, key: str) -> Meaning:
        """What a JSON key or a column's name holds."""
        return self._meanings.get(hash_of(key), Meaning())

    def _under(self, header: str) -> Grammar:
        if not header:
            return self._grammar
        return self._grammar._replace(templates=_packed([self._w3c_steps(header), *self._steps]))

    def _w3c_steps(self, header: str) -> list[Step]:
        meanings = [self.meaning(name) for name in header[len(_W3C_HEADER) :].split()]
        wanted = [Meaning() if meaning.field == "message" else meaning for meaning in meanings]
        return templates.columns(wanted, Kind.CELL)


def _named(field: str) -> Meaning:
    """For a key in `logs.fields`. Only `identity.field` outranks it."""
    return Meaning(field, _NAMED_RANK - 1)


def _ranked(table: Mapping[str, str]) -> list[tuple[str, Meaning]]:
    """Each name in a table of `formats/`, with its meaning."""
    ranked = []
    for field, names in table.items():
        for place, written in enumerate(names.split()):
            name, _, form = written.partition(":")
            meaning = Meaning(field, _BUILT_IN_RANKS - place, Form[form.upper() or "PLAIN"])
            ranked.append((name, meaning))
    return ranked


@functools.lru_cache(maxsize=8)
def _all_keys(own: Keys) -> Keys:
    """Where two keys are the same but for their spelling, the first one counts."""
    objects = [(name + OBJECT_MARK, Meaning("agent")) for name in HEADER_OBJECTS]
    return (*own, *_ranked(KEYS), *objects)


def _by_hash(own: Keys) -> dict[int, Meaning]:
    return {hash_of(key): meaning for key, meaning in reversed(_all_keys(own))}


@functools.lru_cache(maxsize=8)
def _key_table(own: Keys) -> Array:
    """Each key, by itself and inside each wrapper. A wrapper's own entry has no field."""
    inside = [wrapper + OBJECT_MARK for wrapper in WRAPPERS]
    entries = {hash_of(prefix): (0, NO_FIELD, int(Form.PLAIN)) for prefix in inside}
    for prefix in ("", *inside):
        for key, (field, rank, form) in _all_keys(own):
            entry = (2 * rank + (not prefix), field_number(field), form)  # the outer key wins
            entries.setdefault(hash_of(prefix + key), entry)
            first, _, rest = key.partition(".")
            if not prefix and rest and first + OBJECT_MARK in inside:  # the key names its wrapper
                entries.setdefault(hash_of(first + OBJECT_MARK + rest), entry)
    return name_table(entries)


def _word_table(page_events: Iterable[str]) -> Array:
    listed = [(word, bit) for bit, words in WORDS.items() for word in words.split(",")]
    bits: dict[int, int] = {}
    for word, bit in [*listed, *((name, Word.PAGE_EVENT) for name in page_events)]:
        bits[hash_of(word)] = bits.get(hash_of(word), 0) | bit
    return name_table({hashed: (0, meanings, Form.PLAIN) for hashed, meanings in bits.items()})


def _labels(labels: list[tuple[str, Meaning]], consent: str) -> Labels:
    entries, names = [], b""
    for name, meaning in labels:
        start, names = len(names), names + name.encode()
        entries.append((start, len(names), field_number(meaning.field), 2 * meaning.rank))
    return Labels(np.array(entries, LABEL), byte_array(names), byte_array(consent.encode()))


def _packed(own: list[list[Step]]) -> Templates:
    return templates.pack([*own, *_built_in_steps()])


@functools.cache
def _built_in_steps() -> list[list[Step]]:
    meanings = dict(_all_keys(()))
    tables = [
        [meanings[keys[at]] if at in keys else Meaning() for at in range(count)]
        for count, keys in TABLES.values()
    ]
    return [
        *map(templates.steps_of, TEMPLATES.values()),
        *(templates.columns(table, Kind.TAB_CELL) for table in tables),
        *map(templates.steps_of, LAST_TEMPLATES.values()),
    ]
