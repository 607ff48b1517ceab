"""Names a visitor who has no id of the site's own, by a keyed hash of address and agent."""

import hashlib
import hmac
import zlib

import numpy as np

from stream_som._native.column import to_text
from stream_som._native.memo import Results
from stream_som.logs.requests import AGENT, CLIENT, FORWARDED
from stream_som.settings.traffic import Identity
from stream_som.traffic.addresses import Networks

CLIENT_FACTS = np.dtype([("network", "u2"), ("browser", "u1")], align=True)
"""As in `views.EVENT`."""

_ID_BYTES = 8
_IPV4_BYTES = b"0123456789."


def key_fingerprint(secret: bytes) -> str:
    """Tells whether two keys are the same, and nothing else about them."""
    return hmac.digest(secret, b"stream-som key fingerprint", "sha256")[:_ID_BYTES].hex()


class Pseudonyms:
    """Names new clients for a `Memo`."""

    fields = (CLIENT, FORWARDED, AGENT)

    def __init__(self, settings: Identity, secret: bytes) -> None:
        self.proxies = Networks(settings.trusted_proxies)
        self._hmac = hmac.new(secret, digestmod="sha256")
        key = hmac.digest(secret, b"stream-som networks", "sha256")
        self._network_hash = hashlib.blake2s(key=key, digest_size=2)

    def __call__(self, keys: list[bytes]) -> Results:
        """For each run of `fields`, a record of `CLIENT_FACTS` and the pseudonym."""
        addresses = list(map(self.address, keys[0::3], keys[1::3]))
        clients = np.empty(len(addresses), CLIENT_FACTS)
        clients["network"] = np.frombuffer(b"".join(map(self._network, addresses)), "<u2")
        clients["browser"] = [zlib.crc32(agent) % 255 + 1 if agent else 0 for agent in keys[2::3]]
        return Results(clients, (list(map(self.pseudonym, addresses, keys[2::3])),))

    def address(self, peer: bytes, forwarded: bytes) -> bytes:
        if forwarded or peer.strip(_IPV4_BYTES):
            return self.proxies.client(to_text(peer), to_text(forwarded)).encode()
        return peer

    def pseudonym(self, address: bytes, agent: bytes) -> str:
        """Empty if there is no address."""
        keyed = self._hmac.copy()
        keyed.update(b"%b\n%b" % (address, agent))
        return keyed.digest()[:_ID_BYTES].hex() if address else ""

    def _network(self, address: bytes) -> bytes:
        keyed = self._network_hash.copy()
        keyed.update(address)
        return keyed.digest()
