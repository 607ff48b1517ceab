"""Lists a log's files in the order in which they were written, going by their names."""

import glob
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PACKED = (".gz", ".bz2", ".xz", ".zst")

_DATE = r"(?P<mark>\d{4}-?\d\d-?\d\d[\dT._:-]*?)"


class Listed(NamedTuple):
    """A file, as it was when its folder was listed."""

    path: Path
    target: Path  # the name under which the server wrote it
    inode: int
    size: int
    modified: int  # in nanoseconds

    @property
    def packed(self) -> bool:
        return self.path.suffix in PACKED


def list_files(path: Path, earlier_targets: Sequence[Path]) -> list[Listed]:
    """The rotated files, oldest first, and then the live one.

    If `path` is a link, files are rotated beside its target, and it may have had other targets.
    """
    now = path.resolve()
    skipped = _between(earlier_targets[-1], now) if earlier_targets else []
    targets = [target for target in dict.fromkeys([*earlier_targets, *skipped]) if target != now]
    own_name = path.parent.resolve() / path.name
    files = _listed(_rotations(own_name), now) if own_name != now else []
    files += [file for target in (*targets, now) for file in _listed(_family(target), target)]
    latest = {file.inode: file for file in files}  # one file may be found under two names
    return [file for file in files if latest[file.inode] is file]


def _listed(paths: Sequence[Path], target: Path) -> list[Listed]:
    found = []
    for path in paths:
        with suppress(FileNotFoundError):
            facts = path.stat()
            if stat.S_ISREG(facts.st_mode):
                found.append(Listed(path, target, facts.st_ino, facts.st_size, facts.st_mtime_ns))
    return found


def _family(target: Path) -> list[Path]:
    forms = [target, *(target.with_name(target.name + suffix) for suffix in PACKED)]
    return [*_rotations(target), next((form for form in forms if form.exists()), target)]


def _rotations(target: Path) -> list[Path]:
    """The files beside `target` that have its name with a number or a date, oldest first."""
    name, stem, suffix = map(re.escape, (target.name, target.stem, target.suffix))
    packed = "|".join(map(re.escape, ("", *PACKED)))
    numbered = rf"{name}\.(?P<mark>\d{{1,4}})"
    files = sorted(target.parent.glob(glob.escape(target.stem) + "*"), reverse=True)
    schemes = []
    for scheme in (numbered, f"{name}[._-]{_DATE}", f"{stem}[._-]{_DATE}{suffix}"):
        matches = ((re.fullmatch(f"{scheme}({packed})", file.name), file) for file in files)
        # A plain file comes after its unfinished .gz, and so replaces it.
        if marks := {match["mark"]: file for match, file in matches if match}:
            order = sorted(marks, key=int, reverse=True) if scheme == numbered else sorted(marks)
            schemes.append([marks[mark] for mark in order])
    # A site that has changed its scheme has files of both.
    schemes.sort(key=lambda group: [file.modified for file in _listed(group[-1:], target)])
    return [file for group in schemes for file in group]


def _between(old: Path, new: Path) -> list[Path]:
    """The targets that a link had between two whose names differ only in a number or a date."""
    before, after = (re.split(r"(\d+)", str(path)) for path in (old, new))
    if old == new or before[0::2] != after[0::2]:
        return []
    pairs = list(zip(before, after, strict=True))
    shape = "".join(re.escape(a) if a == b else r"(\d+)" for a, b in pairs)
    first, last = ([int(pair[side]) for pair in pairs if pair[0] != pair[1]] for side in (0, 1))
    names = glob.iglob("".join(glob.escape(a) if a == b else "*" for a, b in pairs) + "*")  # noqa: PTH207
    matches = filter(None, (re.match(shape, name) for name in names))
    found = sorted(([*map(int, match.groups())], Path(match[0])) for match in matches)
    return [target for numbers, target in found if first < numbers < last]
