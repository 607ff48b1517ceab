"""A follow folder's place in its log and its output, from format 1 to format 2."""

from stream_som._native.state import State


def upgrade(state: State) -> None:
    """Format 1 had one bookmark, which knew its file by the first bytes alone."""
    if "input" not in state:
        return
    old = state.pop("input")
    bookmark = {
        "modified": int(old["since"] * 1e9),
        "offset": old["offset"],
        "header": old["header"],
        # A W3C header may be all that the head holds, and the next file has the same.
        "distinct": old["head_bytes"] == 4096 or (old["offset"] > 0 and not old["header"]),
    }
    if old["head"]:
        bookmark["head"] = [old["head_bytes"], old["head"]]
    state["follow"] = {
        "log": state.pop("name"),
        "input": {"bookmarks": [bookmark], "current": 0},
        "output": state.pop("output"),
    }
