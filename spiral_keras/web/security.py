"""Protection against DNS rebinding and cross-site requests.

Any site that a user visits can make the browser send requests to a server on localhost.
"""

import ipaddress
import socket
from urllib.parse import urlsplit

from flask import Request, abort

RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address."""
    address = _parse_ip_address(host)
    if address is None:
        return host.lower() == "localhost"
    return address.is_loopback


def check_request(request: Request, bound_host: str) -> None:
    """Reject a request with a foreign `Host` header or from another origin.

    Args:
        request: The incoming request.
        bound_host: The address that the server is bound to.

    Raises:
        werkzeug.exceptions.Forbidden: If the request is rejected.
    """
    host_header = request.headers.get("Host", "")
    if not _is_allowed_host(host_header, bound_host):
        abort(403, "the Host header does not name this server: use the URL that serve printed")

    server_origin = f"http://{host_header}"
    has_foreign_origin = request.headers.get("Origin", server_origin) != server_origin
    is_from_other_site = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    # Another site, such as a course's, may link to the page, but may not call the API.
    is_page_request = request.method == "GET" and request.path == "/"
    if has_foreign_origin or (is_from_other_site and not is_page_request):
        abort(403, "cross-origin requests are not allowed")


def _is_allowed_host(host_header: str, bound_host: str) -> bool:
    try:
        hostname = urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return False
    if is_loopback(hostname):
        return True
    if is_loopback(bound_host):
        return False
    if _parse_ip_address(hostname) is not None:
        return True  # DNS rebinding requires a domain name.
    machine_name = socket.gethostname().lower()
    return hostname in (bound_host.lower(), machine_name, f"{machine_name}.local")


def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
