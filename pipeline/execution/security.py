"""The keys of a local Dask cluster. Without them, any user of the machine could send it code to run."""

import ssl
from contextlib import suppress
from typing import Any

from distributed import Security


class _Socket(ssl.SSLSocket):
    """With OpenSSL 3.2 or later, Python leaves a broken connection's error in the thread's queue, and then
    fails the next read of a healthy one with it (CPython issue 148594). One dead worker would end the run.
    """

    def close(self) -> None:
        with suppress(ssl.SSLError):
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no such cipher")  # This empties the queue.
        super().close()


class LocalSecurity(Security):
    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_our_socket(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_our_socket(super().get_listen_args(role))


def _with_our_socket(arguments: dict[str, Any]) -> dict[str, Any]:
    arguments["ssl_context"].sslsocket_class = _Socket
    return arguments
