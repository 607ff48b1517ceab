"""How good the audiences are. The real logs must lie in ../shared/data/logs."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import Row
from stream_som import Segmenter
from stream_som.backtest.scores import LABELS, Scores
from stream_som.backtest.synthetic import Site
from stream_som.cli.backtest import STYLES
from stream_som.engine.engine import Placed
from stream_som.logs.files import read_blocks

_LOGS = Path(__file__).parents[2] / "shared/data/logs"
SITES = {"MSNBC": _LOGS / "msnbc-1999.log.xz", "NASA": _LOGS / "nasa-1995.log.xz"}


def replayed(log: Path, seed: int = 0) -> tuple[pl.DataFrame, dict]:
    """Each page view's visitor and segment, and the scores."""
    segmenter = Segmenter({"map.seed": seed})
    segmenter.engine.traced = True
    parts = (part for block in read_blocks(log) for part in segmenter.front.read(block))
    trace = [event for part in parts for event in segmenter.engine.process(part.views).trace]
    scores = Scores()
    scores.observe(trace)
    placed = [
        pl.DataFrame({"visitor_keys": event.visitor_keys, "segments": event.segments})
        for event in trace
        if isinstance(event, Placed)
    ]
    return pl.concat(placed), scores.result()


def run() -> Iterator[Row]:
    for site, log in SITES.items():
        if not log.exists():
            continue
        views, scores = replayed(log)
        for label in LABELS:
            pair = "{foresight:.3f} / {switching:.3f}".format(**scores[label])
            ratio = scores[label]["foresight"] / scores["last_section"]["foresight"]
            yield f"{site}: foresight / switching of {label}", pair, "last section", ratio
        runs = [views, *(replayed(log, seed)[0] for seed in (1, 2, 3))]
        last = [r.group_by("visitor_keys").last().sort("visitor_keys")["segments"] for r in runs]
        worst = min(adjusted_rand_score(a, b) for k, a in enumerate(last) for b in last[:k])
        yield f"{site}: least Rand index among four seeds", f"{worst:.3f}", "", None
    for style in STYLES:
        frame = pl.concat(Site(150_000, 21, style, pages_only=True, logged_in=1).batches())
        arrival, segmenter, rows = frame["audience"].eq("gardening").arg_max(), Segmenter(), []
        rows += segmenter.process(frame["line"][:arrival])
        known, waited = max(row["segment"] for row in rows), 0
        for part in frame[arrival:].iter_slices(500):
            waited += 500 * (max(row["segment"] for row in rows) == known)
            rows += segmenter.process(part["line"])
        held = pl.DataFrame(rows).group_by(user="visitor").last()
        people = (
            frame.group_by("user").agg(pl.first("audience"), pl.len()).filter(pl.col("len") > 4)
        )
        both = people.join(held, "user")
        index = adjusted_rand_score(both["audience"], both["segment"])
        yield (
            f"{style}: Rand index; views until a new segment",
            f"{index:.3f}; {waited:,}",
            "",
            None,
        )
