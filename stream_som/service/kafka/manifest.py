"""The record in the state topic that names the current snapshot, and whose deployment it is."""

import msgspec

from stream_som.errors import RunError

MANIFEST_FORMAT = 2


class Manifest(msgspec.Struct, frozen=True):
    snapshot: str  # the key of its chunks
    bytes: int
    chunks_offset: int  # none of its chunks comes before this offset of the state topic
    views_offset: int  # the first views message that it has not seen
    saved_at: float
    key: str  # the fingerprint of the secret
    input_topic: str  # blank if format 1 wrote it
    output_topic: str
    output_mended: bool  # whether the output topics have been made to agree with the state
    format: int = MANIFEST_FORMAT


def encode(manifest: Manifest) -> bytes:
    return msgspec.json.encode(manifest)


def decode(value: bytes) -> Manifest:
    try:
        fields = msgspec.json.decode(value, type=dict)
        version = fields.pop("format", 1)
        if version == 1:
            fields |= {"chunks_offset": 0, "input_topic": "", "output_mended": True}
        elif version != MANIFEST_FORMAT:
            raise RunError(f"the state topic holds format {version}; upgrade this instance")
        return msgspec.convert(fields, Manifest)
    except msgspec.MsgspecError:
        raise RunError("the state topic holds a manifest that stream-som did not write") from None
