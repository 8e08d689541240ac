"""How the monitor reaches other machines: which authorities it trusts, and when it goes through a proxy."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from ssl import SSLContext

    import httpx

CONNECT_SECONDS = 10


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def tls_context(ca_file: Path | None = None) -> "SSLContext":
    """Trust the authorities in `ca_file`, or else the system's, which `SSL_CERT_FILE` can replace."""
    import ssl

    return ssl.create_default_context(cafile=ca_file)


def http_client(url: str, seconds: float, ca_file: Path | None = None) -> "httpx.Client":
    """Return a client for `url` that waits `seconds` for a reply. It keeps no connection, so it needs no closing."""
    import httpx

    return httpx.Client(
        headers={"User-Agent": "rater-monitor"},
        verify=tls_context(ca_file),
        proxy=proxy_for(url),
        trust_env=False,  # httpx fails on an IPv6 range in NO_PROXY, and would send loopback to the proxy
        timeout=httpx.Timeout(seconds, connect=CONNECT_SECONDS),
        limits=httpx.Limits(max_keepalive_connections=0),
    )


def proxy_for(url: str) -> str | None:
    """Return the proxy that the environment names for a URL, unless it is on this machine or in `NO_PROXY`."""
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(url), getproxies()
    host, proxy = parts.hostname or "", proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or is_loopback(host) or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    for entry in proxies.get("no", "").split(","):
        with suppress(ValueError):  # urllib matches names, but not ranges of addresses
            if ip_address(host) in ip_network(entry.strip(), strict=False):
                return None
    return proxy if "://" in proxy else f"http://{proxy}"
