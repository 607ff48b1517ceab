"""The script that one would write in an afternoon: a regex, a dict of counts and MiniSom."""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from minisom import MiniSom

LINE = re.compile(
    r'(\S+) \S+ (\S+) \[(.*?)\] "GET /([^/ ?]*)(\S*) \S+" (?:200|304) \S+ ".*?" "(.*?)"'
)
WIDTH = 32


class Plain:
    def __init__(self) -> None:
        self.som, self.sections, self.views = MiniSom(10, 10, WIDTH, random_seed=0), {}, 0

    def page_view(self, line: str) -> tuple[str, int] | None:
        """The visitor and the section."""
        found = LINE.match(line)
        if not found or found[4] in ("static", "api", "favicon.ico") or "Chrome" not in found[6]:
            return None
        visitor = found[2] if found[2] != "-" else f"{found[1]} {found[6]}"
        return visitor, self.sections.setdefault(found[4], len(self.sections) % WIDTH)

    def learn(self, visitor: str, counts: list[int]) -> dict:
        vector = np.sqrt(np.array(counts) / sum(counts))
        row, col = winner = self.som.winner(vector)
        self.som.update(vector, winner, min(self.views, 50_000), 50_000)
        self.views += 1
        return {"visitor": visitor, "cell": int(row * 10 + col), "views": sum(counts)}


if __name__ == "__main__":
    plain, profiles = Plain(), defaultdict(lambda: [0] * WIDTH)
    for text in Path(sys.argv[1]).read_text().splitlines():
        if view := plain.page_view(text):
            profiles[view[0]][view[1]] += 1
            plain.learn(view[0], profiles[view[0]])
    print(json.dumps({"page_views": plain.views}))
