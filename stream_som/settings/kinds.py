"""The kinds of value that settings hold, with their limits."""

from typing import Annotated

import msgspec
from msgspec import Meta

Share = Annotated[float, Meta(gt=0, lt=1)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Count = Annotated[int, Meta(ge=0, le=30_000)]
Port = Annotated[int, Meta(ge=0, le=65_535)]
Patterns = tuple[Annotated[str, Meta(min_length=1, max_length=2048)], ...]
Name = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]{1,100}\Z")]


class Group(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass
