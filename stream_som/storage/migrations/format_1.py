"""From format 1, which release 0.1.0 wrote, to format 2. A lone map is the same in both."""

from stream_som._native.state import State
from stream_som.storage.migrations import format_1_follow, format_1_model, format_1_visitors

SKIP_REASONS = (
    "none", "blank", "comment", "unreadable", "too_long", "bad_request", "excluded", "method",
    "status", "asset", "machine_path", "bot", "no_visitor", "future", "repeat", "scanner",
    "poller", "crawler",
)  # fmt: skip
"""Format 1 counted lines by position, in this order."""


def upgrade(state: State) -> None:
    if state.get("kind") != "pipeline":
        return
    state["kind"] = "engine"
    format_1_follow.upgrade(state)
    engine = state["engine"] = state.pop("pipeline")
    engine["admission"] = engine.pop("gate")
    engine["lines"] = dict(zip(SKIP_REASONS, engine["lines"].tolist(), strict=True))
    format_1_model.upgrade(engine, state["settings"])
    format_1_visitors.upgrade(engine, state["settings"])
