"""All the settings as one value. They can be checked without loading any stage."""

import contextlib
import difflib
import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, field

from stream_som.errors import UserError
from stream_som.settings.kafka import Kafka
from stream_som.settings.kinds import Group, Name
from stream_som.settings.logs import Logs
from stream_som.settings.model import Map, Profiles, Publish, Sections, Segments
from stream_som.settings.serve import Serve
from stream_som.settings.traffic import Bots, Identity, Pages, Privacy

MAX_GOALS = 8


class Settings(Group, frozen=True):
    logs: Logs = field(default_factory=Logs)
    identity: Identity = field(default_factory=Identity)
    privacy: Privacy = field(default_factory=Privacy)
    pages: Pages = field(default_factory=Pages)
    bots: Bots = field(default_factory=Bots)
    sections: Sections = field(default_factory=Sections)
    profiles: Profiles = field(default_factory=Profiles)
    map: Map = field(default_factory=Map)
    segments: Segments = field(default_factory=Segments)
    publish: Publish = field(default_factory=Publish)
    goals: Annotated[dict[Name, str], Meta(max_length=MAX_GOALS)] = {}
    kafka: Kafka = field(default_factory=Kafka)
    serve: Serve = field(default_factory=Serve)

    def flat(self) -> dict[str, Any]:
        """Every setting as JSON values, by its dotted key."""
        tree = msgspec.json.decode(msgspec.json.encode(self))
        goals = tree.pop("goals")
        pairs = ((f"{group}.{key}", tree[group][key]) for group in tree for key in tree[group])
        return dict(pairs, goals=goals)

    def of_model(self) -> dict[str, Any]:
        """The settings that shape results. Only these enter a snapshot."""
        flat = self.flat()
        return {key: flat[key] for key in flat if not key.startswith(("kafka.", "serve."))}

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """A copy with `changes`, whose keys may be dotted or nested.

        >>> Settings().changed({"map.rows": "12", "map": {"cols": 8}}).map.rows
        12
        """
        flat = self.flat()
        for key, value in changes.items():
            _assign(flat, key, value)
        tree: dict[str, Any] = {"goals": flat.pop("goals")}
        for key, value in flat.items():
            group, name = key.split(".")
            tree.setdefault(group, {})[name] = value
        try:
            return msgspec.convert(tree, Settings, strict=False)
        except msgspec.ValidationError as error:
            raise UserError(_explain(str(error), flat)) from None


def _assign(flat: dict[str, Any], key: str, value: Any) -> None:
    table = next((known for known in flat if key.startswith(f"{known}.")), "")
    if key in flat:
        flat[key] = _typed_in(value, flat[key])
    elif isinstance(flat.get(table), dict):
        flat[table] = {**flat[table], key.removeprefix(f"{table}."): value}
    elif isinstance(value, Mapping) and key in Settings.__struct_fields__:
        for name, inner in value.items():
            _assign(flat, f"{key}.{name}", inner)
    else:
        if key == "sections.split_share":
            raise UserError(f"{key} is gone, since topics are now learned from readers; remove it")
        same_name = [known for known in flat if known.endswith(f".{key.split('.')[-1]}")]
        known = [*flat, *Settings.__struct_fields__] if isinstance(value, Mapping) else list(flat)
        nearest = difflib.get_close_matches(key, same_name or known, n=1, cutoff=0)
        raise UserError(f"unknown setting {key!r}; did you mean {nearest[0]!r}?")


def _typed_in(value: Any, current: Any) -> Any:
    """Read a list or table that came as text, from a flag or a variable."""
    if not isinstance(value, str) or not isinstance(current, list | dict):
        return value
    if value.startswith(("[", "{")):
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.toml.decode(f"value = {value}")["value"]
        value = value.strip("[]")  # a shell has eaten the quotes
    return [item.strip() for item in re.split(r",(?!\d*\})", value) if item.strip()]


def _explain(message: str, flat: Mapping[str, Any]) -> str:
    problem, _, place = message.partition(" - at ")
    key = "".join(re.findall(r"\$\.([\w.]+)", place))
    if problem.startswith("Invalid enum value") and key in flat:
        group, name = key.split(".")
        kind = type(getattr(Settings(), group)).__annotations__[name]
        kind = kind.__args__[0] if isinstance(flat[key], dict) else kind
        problem = f"{problem.removeprefix('Invalid enum value ')} is not one of {kind.__args__}"
    elif key in flat and not isinstance(flat[key], dict):
        key += f" = {flat[key]!r}"
    return f"bad setting {key}: {problem[0].lower()}{problem[1:]}"
