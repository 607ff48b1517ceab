"""How a stage hands over its state, and takes it back."""

from typing import Any, ClassVar, TypeAlias

import numpy as np

from stream_som.errors import UserError

State: TypeAlias = dict[str, Any]
"""A tree whose leaves are arrays and JSON values."""


class Stateful:
    """A stage whose whole memory is the attributes named in `saved`."""

    saved: ClassVar[tuple[str, ...]] = ()

    def state(self) -> State:
        """The live arrays, not copies: write them out before the stage moves on."""
        values = {name: getattr(self, name) for name in self.saved}
        return {
            name: value.state() if isinstance(value, Stateful) else value
            for name, value in values.items()
        }

    def restore(self, state: State) -> None:
        for name in self.saved:
            fresh, stored = getattr(self, name), state[name]
            if isinstance(fresh, Stateful):
                fresh.restore(stored)
                continue
            # Kernels check no bounds, so an array of another layout must never reach one.
            if isinstance(fresh, np.ndarray) and (
                fresh.dtype != stored.dtype or fresh.shape[1:] != stored.shape[1:]
            ):
                raise UserError(f"the snapshot's {name!r} does not fit its settings")
            setattr(self, name, stored)
