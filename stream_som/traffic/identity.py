"""Names a visitor who has no id of the site's own, by a keyed hash of address and agent."""

import hashlib
import hmac

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import to_text
from stream_som.logs.requests import AGENT, CLIENT, FORWARDED, Skip
from stream_som.settings.traffic import Identity
from stream_som.traffic.addresses import Networks

_ID_BYTES = 8
_IPV4_BYTES = b"0123456789."


def key_fingerprint(secret: bytes) -> str:
    """Tells whether two keys are the same, and nothing else about them."""
    return hmac.digest(secret, b"stream-som key fingerprint", "sha256")[:_ID_BYTES].hex()


class Pseudonyms:
    """Names new visitors for a `Memo`."""

    fields = (CLIENT, FORWARDED, AGENT)

    def __init__(self, settings: Identity, secret: bytes) -> None:
        self.proxies = Networks(settings.trusted_proxies)
        # HMAC's two keyed hashes (RFC 2104). Copying them is three times as fast as `hmac`.
        key = (secret if len(secret) <= 64 else hashlib.sha256(secret).digest()).ljust(64, b"\0")
        self._inner = hashlib.sha256(bytes(byte ^ 0x36 for byte in key))
        self._outer = hashlib.sha256(bytes(byte ^ 0x5C for byte in key))

    def __call__(self, keys: bytes) -> tuple[Array, bytes]:
        lines = keys.split(b"\n")
        ids: list[bytes] = []
        codes = np.zeros(len(lines) // 3, np.int64)
        for peer, forwarded, agent in zip(lines[0::3], lines[1::3], lines[2::3], strict=False):
            address = peer
            if forwarded or peer.strip(_IPV4_BYTES):
                address = self.proxies.client(to_text(peer), to_text(forwarded)).encode()
            if not address:
                codes[len(ids)] = Skip.NO_VISITOR
            inner, outer = self._inner.copy(), self._outer.copy()
            inner.update(b"%b\n%b" % (address, agent))
            outer.update(inner.digest())
            ids.append(outer.digest()[:_ID_BYTES])
        return codes, f"{b''.join(ids).hex(chr(10), _ID_BYTES)}\n".encode()
