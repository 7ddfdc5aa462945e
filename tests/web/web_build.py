"""Where scripts/build-wasm has put the module, and a server on loopback for such files."""

import contextlib
import functools
import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("NNPLAY_WASM_BUILD", ""))
needs_build = pytest.mark.skipif(not BUILD.name, reason="scripts/test-web runs these")


@contextlib.contextmanager
def serving(folder):
    """Gives the folder's URL."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
