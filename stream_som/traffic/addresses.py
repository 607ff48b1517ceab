"""Finds the client's address behind ports, zones and proxies."""

import functools
import ipaddress
import re
from collections.abc import Iterable

from stream_som.errors import UserError

NETWORKS = {
    "private": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 127.0.0.0/8 169.254.0.0/16 100.64.0.0/10"
    " ::1/128 fc00::/7 fe80::/10",
    # As published at cloudflare.com/ips.
    "cloudflare": "173.245.48.0/20 103.21.244.0/22 103.22.200.0/22 103.31.4.0/22 141.101.64.0/18"
    " 108.162.192.0/18 190.93.240.0/20 188.114.96.0/20 197.234.240.0/22 198.41.128.0/17"
    " 162.158.0.0/15 104.16.0.0/13 104.24.0.0/14 172.64.0.0/13 131.0.72.0/22 2400:cb00::/32"
    " 2606:4700::/32 2803:f800::/32 2405:b500::/32 2405:8100::/32 2a06:98c0::/29 2c0f:f248::/32",
}

_IPV4 = re.compile(r"\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}")
_WRAPPED = re.compile(r"\[([^\]]*)\].*|([^:]*|.*:.*\..*):\d+")
_LOCAL = {"unix:": "127.0.0.1", "localhost": "127.0.0.1"}
_MAX_HOPS = 32


def canonical(address: str) -> str:
    """One spelling of an address or host name.

    >>> [canonical(a) for a in ("[2001:DB8:0::1]:443", "::ffff:10.0.0.1", "fe80::1%0", "a.b:80")]
    ['2001:db8::1', '10.0.0.1', 'fe80::1', 'a.b']
    """
    if wrapped := _WRAPPED.fullmatch(address):
        address = wrapped[1] or wrapped[2] or ""
    if ":" not in address:
        return address.lower()
    try:
        parsed = ipaddress.IPv6Address(address.partition("%")[0])
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or parsed)


class Networks:
    """A set of networks, given as CIDR ranges or by the names in `NETWORKS`."""

    def __init__(self, names: Iterable[str]) -> None:
        try:
            self._ranges = [
                ipaddress.ip_network(network, strict=False)
                for name in names
                for network in NETWORKS.get(name, name).split()
            ]
        except ValueError as error:
            raise UserError(
                f"identity.trusted_proxies: {error}; give CIDR ranges, private or cloudflare"
            ) from None
        self.holds = functools.lru_cache(maxsize=4096)(self._holds)

    def _holds(self, address: str) -> bool:
        try:
            parsed = ipaddress.ip_address(_LOCAL.get(address, address))
        except ValueError:
            return False
        return any(parsed in network for network in self._ranges)

    def client(self, peer: str, forwarded: str) -> str:
        """Walk from the peer back through the forwarded list, while the hop is one of these."""
        *hops, nearest = [*_hops(forwarded), *_hops(peer)] or [""]
        client = canonical(nearest)
        while hops and self.holds(client):
            hop = canonical(hops.pop())
            if not (_IPV4.fullmatch(hop) or re.fullmatch(r"[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*", hop)):
                break
            client = hop
        return client


def _hops(text: str) -> list[str]:
    return text.replace(",", " ").replace("+", " ").split()[-_MAX_HOPS:]
