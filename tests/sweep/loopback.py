"""`python -m tests.sweep.loopback MODULE ARGUMENTS` runs a module that may use no address but 127.0.0.1."""

import os
import runpy
import sys


def require_loopback(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto"):
        address = arguments[1]
        if isinstance(address, tuple) and address[0] != "127.0.0.1":
            print(f"Stopped before {event} to {address}", file=sys.stderr, flush=True)
            os._exit(70)  # dask would swallow an exception.


if __name__ == "__main__":
    sys.addaudithook(require_loopback)
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__")
