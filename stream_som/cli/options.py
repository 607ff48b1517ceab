"""Options that several commands share, and the settings that they add up to."""

import logging
import os
import sys
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from stream_som.errors import UserError
from stream_som.settings import Settings
from stream_som.storage.atomic import FOLDER_MODE

if TYPE_CHECKING:
    from stream_som.logs.merge import LogSet
    from stream_som.logs.parser import Block

Command = TypeVar("Command", bound=Callable[..., None])

PATH = click.Path(path_type=Path, readable=False, allow_dash=True)
_MAX_CONFIG_BYTES = 1 << 20

log_paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
drop_visitors = click.option(
    "--drop-visitors", is_flag=True, help="Take only the model from the snapshot, under any key."
)


def configurable(command: Command) -> Command:
    file = click.option(
        "--config", type=PATH, metavar="FILE.toml", help="Read settings from a file."
    )
    pairs = click.option(
        "--set", "pairs", multiple=True, metavar="KEY=VALUE", help="Change a setting."
    )
    return file(pairs(command))


def given_settings(config: Path | None, pairs: Sequence[str], **flags: Any) -> dict[str, Any]:
    """What the user has set: the file, then the environment, then `--set`, then flags.

    A flag's name is its setting's, with `__` for the dot.
    """
    known = Settings().flat()
    layers = [_from_file(config)] if config else []
    # Only known keys are looked up, since Kubernetes adds STREAM_SOM_* variables of its own.
    variables = {key: "STREAM_SOM_" + key.upper().replace(".", "_") for key in known}
    layers.append({key: os.environ[name] for key, name in variables.items() if name in os.environ})
    layers += [dict([split_pair(pair, "--set")]) for pair in pairs]
    layers.append({k.replace("__", "."): v for k, v in flags.items() if v is not None})
    given: dict[str, Any] = {}
    for key, value in (item for layer in layers for item in layer.items()):
        given.pop(key, None)  # changes apply in order, so a later one must come last
        given[key] = value
    if categories := Settings().changed(given).sections.categories:
        given["sections.categories"] = str(Path(categories).expanduser().absolute())
    return given


def split_pair(pair: str, option: str) -> tuple[str, str]:
    key, equals, value = pair.partition("=")
    if not equals:
        raise UserError(f"{option} takes section.key=value, such as map.rows=12, not {key!r}")
    return key.strip(), value.strip()


def _from_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_CONFIG_BYTES + 1)
        if len(data) > _MAX_CONFIG_BYTES:
            raise UserError(f"{path} is over the limit of 1 MiB for a settings file")
        tree = tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read the settings file {path}: {error.strerror}") from None
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    sections = tree.get("sections")
    if isinstance(sections, dict) and isinstance(name := sections.get("categories"), str) and name:
        sections["categories"] = str(path.parent / Path(name).expanduser())
    return tree


@contextmanager
def reading(logs: "LogSet") -> Iterator[Iterator["Block"]]:
    """The logs' blocks, with a progress bar on a terminal."""
    if not sys.stderr.isatty():
        yield logs.blocks()
        return
    from tqdm import tqdm

    with tqdm(total=logs.size, unit="B", unit_scale=True, delay=1, leave=False) as bar:
        yield logs.blocks(bar.update)


def warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        logging.getLogger(__name__).warning("warning: %s", warning)


def writable_folder(folder: Path) -> Path:
    try:
        folder.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot use {folder} as a folder: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise UserError(f"cannot write in the folder {folder}")
    return folder


def writable_file(path: Path) -> Path:
    if path.is_dir():
        raise UserError(f"{path} is a folder; name a file")
    writable_folder(path.parent)
    return path
