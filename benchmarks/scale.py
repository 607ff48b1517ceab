"""How time and memory grow, and what stays flat."""

import resource
import subprocess
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.harness import COMMAND, SCRATCH, Row, best, generated, rates, timed
from benchmarks.replay import counted
from stream_som import Segmenter


def distinct(kind: str, lines: int) -> Path:
    """A log in which every line has a new visitor, URL or agent."""
    path = SCRATCH / f"{lines}-{kind}.log"
    if not path.exists():
        n = pl.int_range(lines)
        word = n.cast(pl.String).str.replace_many(list("0123456789"), list("abcdefghij"))
        who = n if kind == "visitors" else n % 50_000
        line = pl.format(
            '240.{}.{}.{} - - [{} +0000] "GET /s{}/{} HTTP/1.1" 200 1 "-" "Mozilla/5.0 Firefox/{}"',
            *(who // 256**k % 256 for k in (2, 1, 0)),
            pl.from_epoch(1_772_323_200 + n // 20).dt.strftime("%d/%b/%Y:%H:%M:%S"),
            pl.format("{}x", who % 12),
            word if kind == "URLs" else n % 997,
            word if kind == "agents" else pl.lit("140"),
        )
        pl.select(line).write_csv(path, include_header=False, quote_style="never")
    return path


def run() -> Iterator[Row]:
    replay = [*COMMAND, "replay", "--no-report"]
    small, large = (
        timed(*replay, generated("mixed.log.zst", n), repeats=2) for n in (5_000_000, 50_000_000)
    )
    yield (
        "50 million lines: time",
        f"{large.seconds:.1f} s",
        f"a tenth {small.seconds:.1f} s",
        large.seconds / small.seconds,
    )
    yield rates(
        f"50 million lines, {counted(large, 'visitors'):,} visitors: memory",
        large.megabytes,
        "a tenth",
        small.megabytes,
        " MB",
    )

    capped = {}
    for kind in ("URLs", "agents", "visitors"):
        cap = ["--set", "profiles.max_visitors=100000"]
        few, capped[kind] = (
            timed(*replay, distinct(kind, n), *cap) for n in (2_000_000, 10_000_000)
        )
        work = f"10 million {kind} past a cap of 100,000, in {capped[kind].seconds:.0f} s: memory"
        yield rates(work, capped[kind].megabytes, "a fifth", few.megabytes, " MB")

    out = SCRATCH / "many"
    full = timed(*replay, distinct("visitors", 10_000_000), "--out", out)
    assert counted(full, "visitors") == 10_000_000
    each = (full.megabytes - capped["visitors"].megabytes) * 1e6 / 9_900_000
    yield (
        f"10 million visitors held, in {full.seconds:.0f} s: peak bytes each",
        f"{each:.0f}",
        "",
        None,
    )
    segmenter = Segmenter.load(out / "snapshot.som")
    size = f"{(out / 'snapshot.som').stat().st_size / 1e6:.0f} MB"
    yield (
        f"their snapshot, {size}: save",
        f"{best(lambda: segmenter.save(out / 'again.som'), 1):.1f} s",
        "",
        None,
    )
    yield (
        "their snapshot: load",
        f"{best(lambda: Segmenter.load(out / 'again.som'), 1):.1f} s",
        "",
        None,
    )

    with (out / "huge.som").open("wb") as huge:
        huge.write(b"STREAMSOM\n")
        huge.truncate(17 << 30)
    for what, options in {
        "map": ["--set", "map.rows=100000", "--set", "map.cols=100000"],
        "setting": ["--set", "sections.max=1000000000"],
        "snapshot": ["--from", out / "huge.som"],
    }.items():
        yield (
            f"refusing too large a {what}, in 2 GB",
            f"{refusal_seconds([*replay, '-', *options]):.1f} s",
            "",
            None,
        )
    (out / "huge.som").unlink()


def refusal_seconds(command: list) -> float:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    def refuse() -> None:
        done = subprocess.run(command, input=b"", capture_output=True, preexec_fn=cap)
        assert (done.returncode, done.stderr.count(b"\n")) == (2, 1), done.stderr

    return best(refuse, 1)
