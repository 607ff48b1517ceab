"""Names a segment by the few categories, folders, pages or words that cover most of its views.

Each part is the one that covers the most views not yet covered, and the fewest of other segments.
"""

import re

import numpy as np

from stream_som.engine.segments.readings import Survey
from stream_som.engine.topics.nodes import Kind

_PARTS = 3
_LONGEST_NAME, _LONGEST_PART = 48, 32  # characters
_LEAST_PART = 1 / 5  # of the first part's worth
_STEADINESS = 1.6  # a part of the old name is worth so much more, so that a name seldom changes
_DOORWAY = 1 / 3  # with so many views on its own navigation pages, they may name a segment
_CANDIDATES = 12
_OTHER_TITLES = 100
# What a site's owner has written counts most. A word of one page gives way to the page.
_WORTH = np.zeros(len(Kind))
_WORTH[[Kind.CATEGORY, Kind.FOLDER, Kind.PAGE, Kind.HOST, Kind.WORD]] = 2.0, 1.5, 1.0, 0.9, 0.55
_TITLE_BREAK = re.compile(r"\s+[|·–—»-]\s+")  # noqa: RUF001
_SHORTEST_WORD = 4  # bytes. Most shorter ones are grammar.
_EXTENSION = re.compile(r"\.[a-z]\w{1,4}$")


def title_of(survey: Survey, slot: int, old: dict[str, str], taken: set[str]) -> dict[str, str]:
    """The parts of a segment's name: for each, its section and how it is shown.

    It has none of the parts that are `taken`, as the first of an older segment's name.
    """
    records = survey.nodes.records
    leads_here = records["slot"][survey.pages] == slot
    left, is_navigation = survey.slots == slot, records["is_navigation"][survey.pages]
    doorway = survey.weights[left & leads_here & is_navigation].sum()
    if doorway < _DOORWAY * survey.weights[left].sum():
        left &= ~is_navigation
    # Other segments' pages are strays here, unless the segment has read nothing else yet.
    left &= leads_here if (left & leads_here).any() else True
    owned = survey.sums(survey.parts, leads_here | left) / np.maximum(survey.overall, 1e-300)
    worth = _WORTH[survey.nodes.used["kind"]] * survey.is_named * owned**2
    title: dict[str, str] = {}
    least = 0.0
    while len(title) < _PARTS and left.any():
        scores = survey.sums(survey.parts, left) * worth
        best = [
            node
            for node in np.argsort(-scores, kind="stable")[:_CANDIDATES]
            if scores[node] > least
        ]
        ranked = [
            (
                scores[node] * (_STEADINESS if survey.label(node) in old else 1.0),
                len(survey.label(node)),
                node,
            )
            for node in best
            if _is_news(_shown(survey, node), title) and _shown(survey, node) not in taken
        ]
        if not ranked:
            break
        node = max(ranked)[2]
        if title and len(" + ".join([*title.values(), _shown(survey, node)])) > _LONGEST_NAME:
            break
        title[survey.label(node)] = _shown(survey, node)
        least = least or scores[node] * _LEAST_PART
        left &= (survey.parts != node).all(axis=1)
    return old if title.keys() == old.keys() or not title else title


def _shown(survey: Survey, node: int) -> str:
    """A node as a marketer would say it, or nothing if it would say nothing."""
    record, name = survey.nodes.records[node], survey.nodes.name(node)
    if record["kind"] == Kind.WORD:
        return "" if name.isdigit() or len(name.encode()) < _SHORTEST_WORD else name
    if record["kind"] == Kind.PAGE:
        name = _page(name, _own_part(survey, record["title"]))
    elif record["kind"] == Kind.FOLDER:
        name = _folder(name)
    name = name.replace("*", "")
    return name if len(name) <= _LONGEST_PART else f"{name[: _LONGEST_PART - 1].rstrip()}…"


def _is_news(part: str, title: dict[str, str]) -> bool:
    """Whether a part adds to the others."""
    part, others = (
        part.casefold().strip("/"),
        [shown.casefold().strip("/") for shown in title.values()],
    )
    return bool(part) and not any(f" {part} " in f" {other.replace('/', ' ')} " for other in others)


def _own_part(survey: Survey, title: int) -> str:
    """A page's title without the site's name, which is the part that most other titles have."""
    parts = _TITLE_BREAK.split(survey.nodes.name(title))
    if len(parts) == 1:
        return parts[0]
    others = [survey.nodes.name(node) for node in survey.nodes.named(Kind.TITLE)[:_OTHER_TITLES]]
    return min(parts, key=lambda part: sum(part in _TITLE_BREAK.split(other) for other in others))


def _spaced(text: str) -> str:
    return " ".join(re.split("[+_ ]", text))


def _folder(name: str) -> str:
    """Its path, less as many of the first parts as make it too long."""
    parts = _spaced(name).replace("/?", "?").split("/")[1:] or [name]
    while len(parts) > 1 and len("/".join(parts)) > _LONGEST_PART // 2:
        del parts[0]
    return "/" + "/".join(parts)


def _page(name: str, title: str) -> str:
    """Its title, or the words of its name. One with neither goes by its path."""
    path, mark, query = name[max(name.find("/"), 0) :].partition("/?")
    if title or mark:
        return title or f"{path or '/'}?{query.replace('/?', '&')}"
    last = _EXTENSION.sub("", path.rpartition("/")[2])
    if path.count("/") > 1 and len(re.findall(r"[^\W\d_]", last)) > len(last) / 2:
        return _spaced(last if last.count("-") < 2 else last.replace("-", " "))
    return _EXTENSION.sub("", path)
