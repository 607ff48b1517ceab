"""Reads a format that is pasted from the settings of nginx, Apache, Envoy or Fastly."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from stream_som.errors import UserError
from stream_som.logs.fields import Form
from stream_som.logs.formats.variables import (
    APACHE_DIRECTIVES,
    APACHE_PREFIXES,
    APACHE_TIMES,
    ENVOY_OPERATORS,
    FASTLY_EXPRESSIONS,
)
from stream_som.logs.templates import KINDS, Kind, Meaning, Step, between

_VARIABLE = re.compile(r"\$(\{\w+\}|\w+)")
_DIRECTIVE = re.compile(
    r"%(?P<before>[<>]?)(?:!?\d{3}(?:,\d{3})*)?(?:\{(?P<argument>[^}]*)\})?(?P<after>[<>]?)"
    r"(?P<letter>\^\w\w|[a-zA-Z%])"
)
_OPERATOR = re.compile(r"%([A-Z_]{3,})(?:\(([^)]*)\))?(?::\d+)?%")
_EXPRESSION = re.compile(r"%\{((?:\\.|[^}\\])+)\}V")
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\$\{\w+\}|\$\w+|[{}:]')
_WITH_PORT = re.compile(r"(\$\{?\w+_(?:addr|host)\}?):\$(?:\{\w+_port\}|\w+_port)")

_TIME_PART = r"%\{(?:begin:|end:)?([^}]*)\}t"
_TIME_PARTS = re.compile(rf"{_TIME_PART}(?:[-\s.,:/T]{{0,2}}{_TIME_PART})*Z?")
_SHORTHANDS = {
    "%c": "%a %b %e %H:%M:%S %Y", "%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%X": "%H:%M:%S",
    "%R": "%H:%M", "%r": "%I:%M:%S %p", "%D": "%m/%d/%y", "%x": "%m/%d/%y",
}  # fmt: skip
_FRACTION = r"([.,]%\d?f)?"
_CLOCK = rf"%H:%M:%S{_FRACTION}( ?%z|Z)?"
_BUILT_IN_TIMES = {
    "time_local": rf"(%d/%b/%Y[: ]|%Y([-/])%m\2%d[T \t]){_CLOCK}|%s{_FRACTION}",
    "date": "%Y-%m-%d",
    "clock": _CLOCK,
}
_YEAR = re.compile("%[Yys]")


class Pasted(NamedTuple):
    """A format has steps if it is text, and keys if it is JSON."""

    steps: list[Step]
    keys: list[tuple[str, Meaning]]
    time_format: str  # for strptime, if the parser cannot read the time by itself


def read_pasted(pasted: str, variables: Mapping[str, Meaning]) -> Pasted:
    """`variables` gives the meaning of each of nginx's."""
    text, time_format = _without_directive(pasted), ""
    if not _VARIABLE.search(text):
        text = _OPERATOR.sub(_envoy_variable, _EXPRESSION.sub(_fastly_variable, text))
        text, time_format = _name_times(text)
        text = _DIRECTIVE.sub(_apache_variable, text)
    text = re.sub(r"\$(\{is_args\}|is_args\b)", "", text).strip()
    if text.startswith("{") and (keys := _json_keys(text, variables)):
        return Pasted([], keys, time_format)
    return Pasted(_steps(text, variables, time_format), [], time_format)


def variable_name(name: str) -> str:
    """A header's or cookie's name as nginx spells it in a variable."""
    return re.sub(r"\W", "_", name.lower())


def _without_directive(pasted: str) -> str:
    """The format inside a pasted `LogFormat` or `log_format` directive, or inside its quotes."""
    several = len(_VARIABLE.findall(pasted) or _DIRECTIVE.findall(pasted)) > 1
    if pasted.startswith(("LogFormat", "log_format", "CustomLog", "'")) or (
        several and _QUOTED.fullmatch(re.sub(r"(\s+\w+|;)$", "", pasted))
    ):
        joined = re.sub(r"\\\r?\n\s*", "", pasted)
        parts = [
            single or double for single, double in re.findall(f"#.*|{_QUOTED.pattern}", joined)
        ]
        pasted = "".join(parts[-1:] if pasted.startswith("CustomLog") else parts)  # not its path
    unescaped = {"t": "\t", "n": "\n"}
    return re.sub(r"""\\(["'\\tn])""", lambda found: unescaped.get(found[1], found[1]), pasted)


def _fastly_variable(expression: re.Match[str]) -> str:
    """Functions around a value, such as `json.escape(req.url)`, leave its meaning as it is."""
    if pattern := re.match(r'strftime\(\\?\{?"([^"]*)"', expression[1]):
        return f"%{{{pattern[1]}}}t"
    values = re.findall(r"\b(?:req|resp|client|time)\.[\w.-]+", expression[1].lower())
    value = values[-1] if values else "other"
    header = value.replace("req.http.", "http_").replace("resp.http.", "sent_http_")
    return f"${{{FASTLY_EXPRESSIONS.get(value, variable_name(header))}}}"


def _envoy_variable(operator: re.Match[str]) -> str:
    name, argument = operator.groups()
    if name == "START_TIME" and argument:
        return f"%{{{argument}}}t"
    header = (argument or "").rpartition("?")[2]  # `A?B` is A, or else B
    if name in ("REQ", "REQUEST_HEADER"):
        return f"${{{ENVOY_OPERATORS.get(header.upper(), variable_name(f'http_{header}'))}}}"
    if name in ("RESP", "RESPONSE_HEADER"):
        return f"${{{variable_name(f'sent_http_{header}')}}}"
    return f"${{{ENVOY_OPERATORS.get(name, 'other')}}}"


def _apache_variable(directive: re.Match[str]) -> str:
    argument, letter = directive["argument"], directive["letter"]
    if letter == "%":
        return "%"
    if letter == "t":
        return "[${time_local}]"
    if argument and letter in APACHE_PREFIXES:
        return f"${{{variable_name(APACHE_PREFIXES[letter] + argument)}}}"
    name = f"{{{argument}}}{letter}" if argument else letter
    final = APACHE_DIRECTIVES.get(directive["before"] + directive["after"] + name)
    return f"${{{final or APACHE_DIRECTIVES.get(name, 'other')}}}"


def _name_times(text: str) -> tuple[str, str]:
    """Put a variable for each time that `%{...}t` directives write, and find its pattern."""
    formats: list[str] = []

    def variable(pattern: str) -> str:
        for name, built_in in _BUILT_IN_TIMES.items():
            if re.fullmatch(built_in, pattern):
                return f"${{{name}}}"
        if formats or not (_YEAR.search(pattern) and "%M" in pattern):
            return " ".join("${other}" for _ in pattern.split())
        formats.append(pattern)
        return "${formatted_time}"

    def variables(parts: re.Match[str]) -> str:
        """Directives side by side write one time, until a second year starts another."""
        done, pattern = "", ""
        pieces = re.split(_TIME_PART, parts[0])
        for gap, piece in zip(pieces[0::2], pieces[1::2], strict=False):
            part = APACHE_TIMES.get(piece, piece)
            part = re.sub("%.", lambda code: _SHORTHANDS.get(code[0], code[0]), part)
            if _YEAR.search(part) and _YEAR.search(pattern):
                done, pattern = done + variable(pattern) + gap, part
            else:
                pattern += gap + part
        return done + variable(pattern + pieces[-1])

    return _TIME_PARTS.sub(variables, text), "".join(formats)


def _meanings(
    text: str, variables: Mapping[str, Meaning]
) -> tuple[list[str], list[str], list[Meaning]]:
    """A format's literals, and the names and meanings of the variables between them."""
    ported = _WITH_PORT.findall(text)
    pieces = _VARIABLE.split(_WITH_PORT.sub(r"\1", text))
    names = [piece.strip("{}").lower() for piece in pieces[1::2]]
    meanings = [
        variables.get(name, Meaning())._replace(
            form=Form.WITH_PORT if f"${piece}" in ported else Form.PLAIN
        )
        for name, piece in zip(names, pieces[1::2], strict=True)
    ]
    return pieces[0::2], names, meanings


def _json_keys(text: str, variables: Mapping[str, Meaning]) -> list[tuple[str, Meaning]]:
    """The dotted key of each value that holds a known variable."""
    keys, parents, key = [], [], ""
    tokens = _JSON_TOKEN.findall(text)
    for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
        if following == ":":
            key = token.strip('"')
        elif token == "{":
            parents.append(key)
        elif token == "}":
            del parents[-1:]
        elif meaning := _value_meaning(token, variables):
            keys.append((".".join([*parents[1:], key]), meaning))
    return keys


def _value_meaning(value: str, variables: Mapping[str, Meaning]) -> Meaning | None:
    """What a JSON value holds, which may be made of several variables."""
    known = {m.field: m for m in reversed(_meanings(value, variables)[2]) if m.field != "_"}
    if "path" not in known:
        return next(reversed(known.values()), None)
    if "method" in known:
        return Meaning("request")
    host_first = "host" in known and "://" not in value
    return known["path"]._replace(form=Form.HOST_FIRST if host_first else Form.PLAIN)


def _steps(text: str, variables: Mapping[str, Meaning], time_format: str) -> list[Step]:
    literals, names, meanings = _meanings(text, variables)
    for needed, example in (
        ({"time"}, "$time_local or %t"),
        ({"request", "path"}, "$request or %r"),
    ):
        if not needed.intersection(meaning.field for meaning in meanings):
            raise UserError(
                f"logs.format has no {example}; paste the server's whole log_format or LogFormat,"
                " or leave it unset for the built-in formats"
            )
    values = []
    for at, (name, meaning) in enumerate(zip(names, meanings, strict=True)):
        later = literals[at + 1 : -1]
        kind = KINDS.get(meaning.field, Kind.WORD if meaning.field in _WORDS else Kind.TEXT)
        words = 0
        if name in ("formatted_time", "clock"):
            kind, words = Kind.WORDS, len(time_format.split()) if name != "clock" else 1
        elif later[:1] == [""] and meanings[at + 1].field == "path":
            kind = Kind.WORD
        elif meaning.field == "agent" and set(later) == {" "} and not literals[-1]:
            # Nothing marks the end of an unquoted agent, so count back from the end of the line.
            spaced = any(m.field in ("time", "request") for m in meanings[at + 1 :])
            kind, words = (kind, 0) if spaced else (Kind.ALL_BUT_WORDS, len(later))
        values.append(Step("", kind, meaning, words=words))
    *steps, last, end = between(literals, values)
    # With `escape=json` a missing value is empty, and a line's last blank is trimmed.
    may_vanish = last.literal.isspace() and not end.literal and last.kind in _MAY_BE_EMPTY
    return [*steps, last._replace(optional=may_vanish), end]


_WORDS = ("host", "method", "path", "query", "referrer", "visitor", "date")
_MAY_BE_EMPTY = (Kind.TEXT, Kind.ADDRESSES)
