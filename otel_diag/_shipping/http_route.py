"""The way to an HTTP endpoint: its proxy, its login and its trusted authorities, from the variables of `requests`."""

from __future__ import annotations

import netrc
import os
from binascii import b2a_base64
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, unquote, urlsplit

from .._base.own_imports import own_imports
from .._settings.destination import Destination


def proxy_variable(destination: Destination) -> str | None:
    """The name of the variable that sends this destination's requests through a proxy, if any does."""
    exceptions = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if destination.is_local_jaeger or any(_covers(each.strip(), destination) for each in exceptions.split(",")):
        return None
    if destination.protocol == "grpc":
        names = ["grpc_proxy", "https_proxy", "http_proxy"]
    else:
        for_scheme = "https_proxy" if destination.uses_tls else "http_proxy"
        names = [for_scheme, for_scheme.upper(), "all_proxy", "ALL_PROXY"]
    return next((name for name in names if os.environ.get(name)), None)


def _covers(exception: str, destination: Destination) -> bool:
    """Whether an entry of `no_proxy` is `*`, or the endpoint's host, domain or network."""
    try:
        return ip_address(destination.host) in ip_network(exception, strict=False)
    except ValueError:
        domain = "." + exception.lower().lstrip(".")
        names = (f".{destination.host}", f".{destination.host}:{destination.port}")
        return exception == "*" or any(name.endswith(domain) for name in names)


def proxy_for(destination: Destination) -> SplitResult | None:
    address = os.environ[name] if (name := proxy_variable(destination)) else None
    return urlsplit(address if "://" in address else f"http://{address}") if address else None


def login_in(url: SplitResult) -> str | None:
    """The value of an authorization header for the `user:password@` of a URL."""
    return _basic(unquote(url.username), unquote(url.password or "")) if url.username else None


def login_in_netrc(host: str) -> str | None:
    try:
        entry = netrc.netrc(os.path.expanduser(os.environ.get("NETRC", "~/.netrc"))).authenticators(host)
    except (OSError, ValueError, netrc.NetrcParseError):
        return None
    return _basic(entry[0] or entry[1], entry[2]) if entry else None


def _basic(user: str, password: str) -> str:
    return "Basic " + b2a_base64(f"{user}:{password}".encode(), newline=False).decode()


def named_authorities(destination: Destination) -> str | None:
    """The file or folder of the only authorities to trust, if the user has named one."""
    return destination.certificate or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")


def public_authorities() -> str:
    with own_imports:
        import certifi

        return certifi.where()
