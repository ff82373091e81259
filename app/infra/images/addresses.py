"""Keeping image URLs, which come from uploaded data, away from the operator's own network."""

import asyncio
import ipaddress
import socket
from collections.abc import Collection

import httpx

from app.infra.images.limits import ImageError

DEFAULT_PORTS = {"http": 80, "https": 443}

_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Older Pythons call most of this block global.
_PROTOCOL_ASSIGNMENTS = ipaddress.ip_network("192.0.0.0/24")


def is_public(text: str) -> bool:
    """An IPv6 address that carries an IPv4 one is judged by that."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv4Address):
        return address.is_global and not (address.is_multicast or address in _PROTOCOL_ASSIGNMENTS)
    if address in _NAT64:
        return is_public(str(ipaddress.IPv4Address(address.packed[-4:])))
    if carried := address.ipv4_mapped or address.sixtofour:
        return is_public(str(carried))
    return address.is_global and address in _GLOBAL_UNICAST


async def checked_addresses(url: httpx.URL, allowed_hosts: Collection[str]) -> list[str]:
    """Connect only to these: looking the name up again could give another answer."""
    port = url.port or DEFAULT_PORTS[url.scheme]
    try:
        answers = await asyncio.get_running_loop().getaddrinfo(
            url.raw_host.decode(), port, type=socket.SOCK_STREAM
        )
    except (OSError, UnicodeError):
        raise ImageError("unknown host", is_passing=True) from None
    addresses = list(dict.fromkeys(str(answer[4][0]) for answer in answers))
    if not (_is_allowed(url.host, port, allowed_hosts) or all(map(is_public, addresses))):
        raise ImageError("a private address whose host is not allowed")
    return addresses


def _is_allowed(host: str, port: int, allowed_hosts: Collection[str]) -> bool:
    host = host.lower().removesuffix(".")
    bracketed = f"[{host}]" if ":" in host else host
    spellings = {host, bracketed, f"{bracketed}:{port}"}
    return any(entry.strip().lower().removesuffix(".") in spellings for entry in allowed_hosts)
