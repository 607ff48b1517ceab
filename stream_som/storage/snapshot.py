"""The one state format: a JSON header and raw arrays, compressed and checksummed.

magic | format version | zstd(header length | header | arrays...) | CRC-32 of all before it
"""

import json
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import zstandard

from stream_som._native.arrays import Array
from stream_som._native.state import State, require
from stream_som.errors import UserError
from stream_som.storage.atomic import replacing
from stream_som.storage.migrations import FORMAT_VERSION, migrate

MAX_BYTES = 16 << 30
MAX_HEADER_BYTES = 64 << 20

_MAGIC = b"STREAMSOM\n"
_NUMBER = struct.Struct("<I")
_STEP = 4 << 20
_ARRAY = "\0array"  # no name from a log holds a control character


def save(path: Path, state: State) -> None:
    with replacing(path) as (file,):
        file.writelines(encode(state))


def load(path: Path) -> State:
    try:
        with path.open("rb") as file:
            return decode(file, str(path))
    except OSError as error:
        raise UserError(f"cannot read the snapshot {path}: {error.strerror}") from None


def encode(state: State) -> Iterator[bytes]:
    """The file, piece by piece, so that a large state is never held twice."""
    checksum = 0
    for piece in _pieces(state):
        checksum = zlib.crc32(piece, checksum)
        yield piece
    yield _NUMBER.pack(checksum)


def _pieces(state: State) -> Iterator[bytes]:
    arrays: list[Array] = []

    def describe(array: Array) -> State:
        arrays.append(np.ascontiguousarray(array))
        return {_ARRAY: np.lib.format.dtype_to_descr(array.dtype), "shape": array.shape}

    header = json.dumps(state, default=describe).encode()
    packer = zstandard.ZstdCompressor(level=1).compressobj()
    yield _MAGIC + _NUMBER.pack(FORMAT_VERSION)
    yield packer.compress(_NUMBER.pack(len(header)) + header)
    for array in arrays:
        raw = array.reshape(-1).view(np.uint8).data
        for start in range(0, len(raw), _STEP):
            yield packer.compress(raw[start : start + _STEP])
    yield packer.flush()


def decode(file: BinaryIO, name: str) -> State:
    """The state in a file, in today's format whichever release wrote it."""
    version = _verify(file, name)
    unpacked = zstandard.ZstdDecompressor().stream_reader(file, closefd=False)
    total = 0

    def measure(node: State) -> State:
        nonlocal total
        if _ARRAY in node:
            total += math.prod(node["shape"]) * _dtype(node).itemsize
        return node

    def fill(node: State) -> Any:
        if _ARRAY not in node:
            return node
        array = np.empty(node["shape"], _dtype(node))
        if array.size and unpacked.readinto(array.reshape(-1).view(np.uint8).data) < array.nbytes:
            raise ValueError("an array is cut short")
        return array

    try:
        (length,) = _NUMBER.unpack(unpacked.read(_NUMBER.size))
        if length > MAX_HEADER_BYTES:
            raise ValueError(f"its header is over the limit of {MAX_HEADER_BYTES >> 20} MiB")
        header = unpacked.read(length)
        json.loads(header, object_hook=measure)
        if total > MAX_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES >> 30} GiB")
        state: State = json.loads(header, object_hook=fill)
    except (ValueError, TypeError, KeyError, struct.error, zstandard.ZstdError) as error:
        raise UserError(f"cannot open the snapshot {name}: {error}") from None
    with unsound_refused(f"the snapshot {name}"):
        require(isinstance(state, dict), "its header is no object")
        migrate(state, version)
    return state


@contextmanager
def unsound_refused(what: str = "the saved state") -> Iterator[None]:
    """Around code that reads a stored tree, whose checksum says nothing of what it holds."""
    try:
        yield
    except UserError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UserError(f"{what} is damaged ({reason}); use an earlier copy") from None


def _dtype(node: State) -> np.dtype[Any]:
    dtype = np.lib.format.descr_to_dtype(node[_ARRAY])
    if dtype.hasobject:
        raise ValueError("it holds Python objects")
    return dtype


def _verify(file: BinaryIO, name: str) -> int:
    """Check the file, leave it at the compressed part, and return its format's version."""
    if file.read(len(_MAGIC)) != _MAGIC:
        raise UserError(f"{name} is not a stream-som snapshot, or is damaged")
    left = file.seek(0, 2) - _NUMBER.size
    if left > MAX_BYTES:
        raise UserError(f"the snapshot {name} is over the limit of {MAX_BYTES >> 30} GiB")
    file.seek(0)
    checksum = 0
    while piece := file.read(min(left, _STEP)):
        checksum = zlib.crc32(piece, checksum)
        left -= len(piece)
    if file.read() != _NUMBER.pack(checksum):
        raise UserError(f"the snapshot {name} is damaged (wrong checksum); use an earlier copy")
    file.seek(len(_MAGIC))
    (version,) = _NUMBER.unpack(file.read(_NUMBER.size))
    if not 1 <= version <= FORMAT_VERSION:
        raise UserError(f"the snapshot {name} has format {version}; upgrade stream-som to open it")
    return int(version)
