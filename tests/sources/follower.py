"""Polls a source in this process, as the runtime would: each poll starts where the last ended."""

import pickle
import subprocess
import sys

from orca.sources.interface import Request

STORE = "this-store"


class Follower:
    def __init__(self, source, dataset, root, keyed=False):
        self.source, self.dataset, self.root, self.keyed = source, dataset, str(root), keyed
        self.cursor = None

    def request(self):
        return Request(self.dataset, self.root, self.cursor, 0, STORE, self.keyed)

    def keys_without_pyarrow(self):
        code = (
            "import pickle, sys; sys.modules['pyarrow'] = None;"
            f"from {self.source.__name__} import poll;"
            "print(*(found.keys for found in poll(pickle.load(sys.stdin.buffer)).found))"
        )
        printed = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(self.request()))
        return printed.decode().split()

    def poll(self):
        polled = self.source.poll(self.request())
        self.cursor = polled.cursor
        return polled

    def news(self):
        """The keys of the snapshots and of the notices, neither of which the next poll may repeat."""
        polled, again = self.poll(), self.poll()
        assert (again.found, again.notices, again.cursor) == ((), (), polled.cursor)
        return [found.keys for found in polled.found], [notice.keys for notice in polled.notices]
