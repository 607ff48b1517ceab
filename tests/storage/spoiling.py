"""Spoils each part of a snapshot in turn, and runs whatever is still accepted.

Run it as `python -m tests.storage.spoiling SNAPSHOT N` to try every Nth case. It prints each case
before it tries it, so that a crash names its cause.
"""

import copy
import resource
import signal
import sys
import traceback
import warnings
from pathlib import Path
from unittest import mock

import numpy as np

from stream_som import Segmenter, UserError
from stream_som.engine import checkpoint
from stream_som.logs.parser import Block
from stream_som.output import catalogue
from stream_som.output.assignments import as_dicts
from stream_som.storage import snapshot
from stream_som.storage.migrations import FORMAT_VERSION, migrate
from stream_som.traffic.views import Views
from tests.support import as_bytes, site_lines

_MISSING = object()
_SECONDS, _BYTES = 60, 8 << 30  # a case that needs more is stuck


def spoilt_arrays(array):
    yield "halved", array[: len(array) // 2]
    yield "in two dimensions more", array[..., None, None]
    for field in array.dtype.names or [...]:
        kind = array[field].dtype
        if kind.kind in "iu":
            values = {np.iinfo(kind).max, np.iinfo(kind).min, min(np.iinfo(kind).max, 61)}
        else:
            values = {"f": [np.nan, 0.0], "b": [True, False]}.get(kind.kind, [])
        for value in sorted(values):
            if np.any(array[field] != value):
                spoilt = array.copy()
                spoilt[field] = value
                yield f"{field if array.dtype.names else 'all'} = {value}", spoilt


def spoilt_values(value):
    yield "missing", _MISSING
    yield "null", None
    yield "of another type", [] if isinstance(value, str) else "text"
    if isinstance(value, np.ndarray):
        yield from spoilt_arrays(value)
    elif isinstance(value, list) and value:
        yield "halved", value[: len(value) // 2]
    elif type(value) in (int, float):
        for number in (-1, 0, 1 << 62):
            yield f"= {number}", type(value)(number)


def cases(tree, path=()):
    """For each way to spoil a tree: a path into it, what is wrong, and the value to put there."""
    for key in tree if isinstance(tree, dict) else range(min(len(tree), 2)):
        if path or key != "settings":
            for fault, value in spoilt_values(tree[key]):
                yield (*path, key), fault, value
            if isinstance(tree[key], dict | list):
                yield from cases(tree[key], (*path, key))


def with_value(tree, path, value):
    tree = parent = copy.deepcopy(tree)
    for key in path[:-1]:
        parent = parent[key]
    if value is _MISSING:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return tree


def use(state, version, views):
    """Whether the state is accepted. If so, it goes through a revision, and is read."""
    try:
        with snapshot.unsound_refused():
            migrate(state, version)
        engine = checkpoint.restore(state)
    except UserError:
        return False
    catalogue.summary(engine)
    as_dicts(list(engine.figures.table()), engine.settings.map.cols)
    as_dicts(engine.process(views).assigned, engine.settings.map.cols)
    catalogue.summary(engine)
    return True


def main(path, every):
    with mock.patch.object(snapshot, "migrate") as skipped:
        stored = snapshot.load(path)
    version = skipped.call_args.args[1]
    front = Segmenter({"goals.sale": "/checkout"}).front
    (judged,) = front.read(Block(as_bytes(site_lines(3500, pages_only=True)[3000:])))
    views = Views.concat([judged.views, Views.erasures([b"user1"])])
    assert version <= FORMAT_VERSION and use(copy.deepcopy(stored), version, views)
    failures = refused = 0
    for number, (place, fault, value) in enumerate(cases(stored)):
        if number % every == 0:
            print(".".join(map(str, place)), fault, flush=True)
            signal.alarm(_SECONDS)
            try:
                refused += not use(with_value(stored, place, value), version, views)
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                print(f"FAILED {place} {fault}: {error!r} in {frame.name}", flush=True)
                failures += 1
    print(f"{refused} refused")
    return failures


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (_BYTES, _BYTES))
    sys.exit(bool(main(Path(sys.argv[1]), int(sys.argv[2]))))
