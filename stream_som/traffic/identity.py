"""Names a visitor who has no id of the site's own, by a keyed hash of address and agent."""

import hmac

import numpy as np

from stream_som._native.arrays import Array
from stream_som._native.column import Texts, to_text
from stream_som._native.jit import kernel
from stream_som._native.memo import Results
from stream_som._native.scan import digest
from stream_som.logs.requests import AGENT, CLIENT, FORWARDED
from stream_som.settings.traffic import Identity
from stream_som.traffic.addresses import Networks
from stream_som.traffic.views import NO_NETWORK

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
        self._network_seed = int.from_bytes(hmac.digest(secret, b"networks", "sha256")[:7])

    def __call__(self, keys: list[bytes]) -> Results:
        """For each run of `fields`, the `network` of `views.EVENT`, and the pseudonym."""
        addresses, forwarded = keys[0::3], keys[1::3]
        if any(forwarded) or b"".join(addresses).translate(None, _IPV4_BYTES):
            addresses = list(map(self.address, addresses, forwarded))
        networks = np.empty(len(addresses), np.uint16)
        _hash_addresses(Texts.of(b"\n".join([*addresses, b""])), self._network_seed, networks)
        return Results(networks, (self.pseudonyms(addresses, keys[2::3]),))

    def address(self, peer: bytes, forwarded: bytes) -> bytes:
        if forwarded or peer.strip(_IPV4_BYTES):
            return self.proxies.client(to_text(peer), to_text(forwarded)).encode()
        return peer

    def pseudonyms(self, addresses: list[bytes], agents: list[bytes]) -> list[str]:
        """A client with no address gets an empty one."""
        names = []
        for address, agent in zip(addresses, agents, strict=True):
            keyed = self._hmac.copy()
            keyed.update(address + b"\n" + agent)
            names.append(keyed.digest()[:_ID_BYTES].hex() if address else "")
        return names


@kernel
def _hash_addresses(addresses: Texts, seed: int, networks: Array) -> None:
    for row in range(len(networks)):
        start, end = addresses.starts[row], addresses.ends[row]
        hashed = digest(addresses.data, start, end, seed) & 0xFFFFFFFF
        networks[row] = hashed % 0xFFFF + 1 if end > start else NO_NETWORK
