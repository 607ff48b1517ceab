"""The table of visitors and the admission rules, from format 1 to format 2."""

from stream_som._native.state import State


def upgrade(engine: State, settings: State) -> None:
    """Change `engine["visitors"]`, `engine["admission"]` and the stored settings in place."""
