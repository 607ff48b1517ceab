"""Brings stored state from the format that wrote it to today's, one version at a time.

A step works on the plain tree, and spells out the layouts that it reads and writes. If it took
them from the stages, it would change its meaning whenever they do.
"""

from collections.abc import Callable

from stream_som._native.state import State
from stream_som.storage.migrations import format_1

_STEPS: dict[int, Callable[[State], None]] = {1: format_1.upgrade}
"""For each old version, what changes its tree in place into that of the next."""

FORMAT_VERSION = max(_STEPS) + 1


def migrate(state: State, version: int) -> None:
    for step in range(version, FORMAT_VERSION):
        _STEPS[step](state)
