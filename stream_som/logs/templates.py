"""Turns format strings, ours or pasted from a server's settings, into steps for the matcher."""

import re
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import byte_array
from stream_som.errors import UserError
from stream_som.logs.formats import APACHE_DIRECTIVES, NGINX_VARIABLES, W3C_FIELDS
from stream_som.logs.requests import FIELDS
from stream_som.settings.traffic import Identity


class Kind(IntEnum):
    """What a field looks like, which tells where it ends."""

    WORD = 0
    TEXT = 1  # may hold spaces
    QUOTED = 2
    NUMBER = 3
    ADDRESSES = 4
    TIME = 5
    CELL = 6  # a W3C value
    SYSLOG_TIME = 7
    TAG = 8
    DATA = 9  # RFC 5424 structured data
    CAPTURES = 10  # HAProxy's {captured|headers}
    REST = 11
    END = 12


class Step(NamedTuple):
    """Some literal text, then a field."""

    literal: str
    name: str
    kind: Kind
    optional: bool = False


STEP = np.dtype(
    [("start", "i4"), ("end", "i4"), ("field", "i2"), ("kind", "u1"), ("optional", "?")], align=True
)


class Templates(NamedTuple):
    firsts: Array  # the first step of each template
    steps: Array
    literals: Array


_KINDS = {
    "user": Kind.TEXT,
    "agent": Kind.TEXT,
    "cookies": Kind.TEXT,
    "request": Kind.TEXT,
    "other": Kind.TEXT,
    "status": Kind.NUMBER,
    "bytes": Kind.NUMBER,
    "client": Kind.ADDRESSES,
    "forwarded": Kind.ADDRESSES,
    "time": Kind.TIME,
    "sent": Kind.TIME,
    "syslog_time": Kind.SYSLOG_TIME,
    "tag": Kind.TAG,
    "data": Kind.DATA,
    "captures": Kind.CAPTURES,
    "message": Kind.REST,
}
_VARIABLE = re.compile(r"\$\{?(\w+)")
_DIRECTIVE = re.compile(r"%[<>]?(?:!?\d{3}(?:,\d{3})*)?(?:\{([^}]*)\})?[<>]?(\^t[io]|[a-zA-Z%])")
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
_KNOWN_TIME = re.compile(r"(%d/%b/%Y:|(%F|%Y[-/]%m[-/]%d)[T ])(%T|%H:%M:%S)( ?%z|Z)?|[mu]?sec")


def pack(templates: Iterable[list[Step]]) -> Templates:
    rows: list[tuple[int, int, int, int, bool]] = []
    firsts, literals = [], b""
    for steps in templates:
        firsts.append(len(rows))
        for literal, name, kind, optional in steps:
            start, literals = len(literals), literals + literal.encode()
            field = FIELDS.index(name) if name in FIELDS else -1
            rows.append((start, len(literals), field, kind, optional))
    return Templates(np.array(firsts), np.array(rows, STEP), byte_array(literals))


def steps_of(template: str) -> list[Step]:
    """The steps of one of our own templates."""
    return _steps(re.split(r"\$(\w+)", template))


def _steps(pieces: list[str]) -> list[Step]:
    """From literals and field names in turn."""
    steps = []
    for at in range(1, len(pieces), 2):
        before, name, after = pieces[at - 1 : at + 2]
        kind = _KINDS.get(name, Kind.WORD)
        if before.endswith('"') and after.startswith('"'):
            before, pieces[at + 1], kind = before[:-1], after[1:], Kind.QUOTED
        steps.append(Step(before.removeprefix("¦"), name, kind, before.startswith("¦")))
    return [*steps, Step(pieces[-1], "", Kind.END)]


def _by_alias(table: Mapping[str, str]) -> dict[str, str]:
    return {alias: name for name, aliases in table.items() for alias in aliases.split()}


def _best_only(aliases: list[str], names: dict[str, str]) -> list[str]:
    """The field of each alias. Where several give one field, the first in `names` gets it."""
    best = {names[alias]: alias for alias in reversed(names) if alias in aliases}
    return [names[a] if a in names and best[names[a]] == a else "other" for a in aliases]


def w3c_steps(header: str, identity: Identity) -> list[Step]:
    """The steps of a `#Fields:` line."""
    columns = header.lower().removeprefix("#fields:").split()
    names = _best_only(columns, {**_by_alias(W3C_FIELDS), identity.field.lower(): "visitor"})
    steps = [Step(" " * bool(at), name, Kind.CELL) for at, name in enumerate(names)]
    return [*steps, Step("", "", Kind.END)]


def pasted_text(pasted: str) -> str:
    """The format inside a pasted `LogFormat` or `log_format` directive, or inside its quotes."""
    pasted = pasted.strip()
    whole = pasted.startswith(("LogFormat", "log_format", "CustomLog", "'")) or (
        _QUOTED.fullmatch(re.sub(r"(\s+\w+|;)$", "", pasted)) and len(_variables(pasted)) > 1
    )
    if whole:
        joined = re.sub(r"\\\r?\n\s*", "", pasted)
        parts = [
            single or double for single, double in re.findall(f"#.*|{_QUOTED.pattern}", joined)
        ]
        pasted = "".join(parts[-1:] if pasted.startswith("CustomLog") else parts)  # not its path
    return re.sub(r"""\\(["'\\t])""", lambda found: found[1].replace("t", "\t"), pasted)


def _variables(text: str) -> list[str]:
    return _VARIABLE.findall(text) or _DIRECTIVE.findall(text)


def variable_fields(identity: Identity) -> dict[str, str]:
    """The field that each nginx variable fills."""
    own = (f"cookie_{identity.cookie}", identity.field.lstrip("$"))
    return _by_alias(NGINX_VARIABLES) | {_nginx_name(name): "visitor" for name in own}


def _nginx_name(name: str) -> str:
    return re.sub(r"\W", "_", name.lower())


def as_nginx(text: str) -> str:
    """A format in nginx's terms, whether it came in those or in Apache's."""
    if _VARIABLE.search(text):
        return text
    text = re.sub(r"[.,]%\{[mu]sec_frac\}t(Z| ?%\{%z\}t)?| ?%\{%z\}t", "", text)
    return _DIRECTIVE.sub(_translate, text)


def _translate(directive: re.Match[str]) -> str:
    argument, letter = directive.groups()
    if letter == "%":
        return "%"
    if letter == "t" and not argument:
        return "[${time_local}]"
    if letter == "t":
        if not _KNOWN_TIME.fullmatch(re.sub("^(begin|end):", "", argument)):
            raise UserError(f"logs.format: cannot read {directive[0]}; log %t, ISO 8601 or sec")
        return "${time_local}"
    if argument and letter in "iCen":
        prefix = {"i": "http_", "C": "cookie_"}.get(letter, "")
        return f"${{{_nginx_name(prefix + argument)}}}"
    return f"${{{APACHE_DIRECTIVES.get(letter, 'other')}}}"


def custom_steps(text: str, identity: Identity) -> list[Step]:
    """The steps of a user's format, in nginx's terms."""
    pieces = re.split(r"\$(\{\w+\}|\w+)", text.replace("$is_args", ""))
    variables = [piece.strip("{}").lower() for piece in pieces[1::2]]
    pieces[1::2] = names = _best_only(variables, variable_fields(identity))
    for needed, example in (
        ({"time"}, "$time_local or %t"),
        ({"request", "path"}, "$request or %r"),
    ):
        if not needed.intersection(names):
            raise UserError(
                f"logs.format has no {example}; paste the server's whole log_format or LogFormat,"
                " or leave it unset for the built-in formats"
            )
    return _steps(pieces)
