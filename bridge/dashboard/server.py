"""The listening socket, and the limits on what it takes."""

import logging
import os
import socket
from collections.abc import Callable
from ipaddress import ip_address

from waitress.server import create_server

from bridge.dashboard.access import Access
from bridge.dashboard.app import create_app
from bridge.dashboard.subject import Subject
from core.errors import BarcastError

MOST_HEADER_BYTES = 32_768  # cookies that other programs have set for localhost come too
MOST_CONNECTIONS = 100


def serve(subject: Subject, access: Access, on_listening: Callable[[str], None]) -> None:
    """Serve until Ctrl-C."""
    address = ip_address(access.address)
    try:
        # Waitress's own socket has SO_REUSEADDR, which on Windows would share a taken port instead of failing.
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        listener = socket.create_server((access.address, access.port), family=family)
    except OSError as error:
        raise BarcastError(
            f"The dashboard cannot listen on {address}, port {access.port}: {os.strerror(error.errno or 0)}. "
            "If `barcast run` serves it already, just open it. Otherwise choose another port or address."
        ) from None
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with listener:
        server = create_server(
            create_app(subject, access),
            sockets=[listener],
            ident="Barcast",
            max_request_header_size=MOST_HEADER_BYTES,
            max_request_body_size=1,
            connection_limit=MOST_CONNECTIONS,
            channel_timeout=20,
            cleanup_interval=5,
            clear_untrusted_proxy_headers=False,  # never trusted, but they give away a proxy that has no password
        )
        host = "localhost" if address.is_unspecified else f"[{address}]" if address.version == 6 else address
        on_listening(f"http://{host}:{listener.getsockname()[1]}/")
        server.run()
