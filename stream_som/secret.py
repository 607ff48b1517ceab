"""Where secrets come from: the environment, a file it names, or the user's state folder."""

import os
import secrets
from pathlib import Path

import platformdirs
from filelock import FileLock

from stream_som.errors import UserError

VARIABLE = "STREAM_SOM_SECRET"


def from_environment(variable: str) -> str:
    """The value of `variable`, or the contents of the file that `variable`_FILE names."""
    if path := os.environ.get(f"{variable}_FILE"):
        try:
            return Path(path).read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", "it is not UTF-8 text")
            raise UserError(f"{variable}_FILE: cannot read {path}: {reason}") from None
    return os.environ.get(variable, "").strip()


def required_key() -> bytes:
    """The key, for Kafka, where every instance must have the same one."""
    if key := from_environment(VARIABLE):
        return os.fsencode(key)
    raise UserError(f"set {VARIABLE}, the same on every instance; `openssl rand -hex 32` makes one")


def local_key() -> bytes:
    """The key if one is set, else this user's own, made on first use."""
    if key := from_environment(VARIABLE):
        return os.fsencode(key)
    path = platformdirs.user_state_path("stream-som") / "secret"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # two first runs must agree
            path.touch(mode=0o600)
            if not path.read_bytes().strip():
                path.write_text(secrets.token_hex(32))
            return path.read_bytes().strip()
    except OSError as error:
        raise UserError(f"cannot keep a key in {path}: {error.strerror}; set {VARIABLE}") from None
