"""Shows pages to the topics directly, with no log and no engine."""

import numpy as np

from stream_som._native.column import Texts
from stream_som.engine.topics.features import PageTexts
from stream_som.engine.topics.learner import HISTORY
from stream_som.engine.topics.nodes import PAGE_REF
from stream_som.engine.visitors.rows import PASSED
from tests.support import as_bytes


def find(topics, pages, *, person=0, category="", title="", age=0, categories_bind=False):
    """One person views some pages. Returns their nodes."""
    views = np.zeros(len(pages), PASSED)
    views["row"], views["person"] = np.arange(len(pages)), person
    columns = pages, [category] * len(pages), [title] * len(pages)
    texts = PageTexts(*(Texts.of(as_bytes(column)) for column in columns))
    return topics.find(texts, views, age, categories_bind)


def find_named(topics, pages, **options):
    """Five people view some pages, so that their texts are kept."""
    return [find(topics, pages, person=person, **options) for person in range(5)][-1]


def histories(topics, visits):
    """A history for each list of nodes, which are given latest first."""
    refs = np.zeros((len(visits), HISTORY), PAGE_REF)
    for row, nodes in zip(refs, visits, strict=True):
        row["node"][: len(nodes)] = nodes
    refs["generation"] = topics.nodes.records["generation"][refs["node"]]
    return refs
