"""The program that polls files and tables, apart from the runtime so that a hang can be killed.

It reads pickled Requests, and prints a JSON line for each as soon as it has the answer.
"""

from __future__ import annotations

import importlib
import json
import os
import pickle
import sys
import threading
from dataclasses import astuple

from orca.errors import UsageError
from orca.sources.interface import Request
from orca.state.sources import Polled


def _poll(request: Request) -> Polled:
    assert request.dataset.source
    try:
        polled: Polled = importlib.import_module(f"orca.sources.{request.dataset.source[0]}").poll(request)
    except UsageError as error:
        return Polled(error=str(error))
    except Exception as error:
        return Polled(error=f"{type(error).__name__}: {error}")
    return polled


def main() -> None:
    answers, lock = os.fdopen(os.dup(1), "w"), threading.Lock()
    os.dup2(2, 1)  # a library may print

    def answer(number: int, request: Request) -> None:
        line = json.dumps([number, *astuple(_poll(request))])
        with lock:
            print(line, file=answers, flush=True)

    threads = [
        threading.Thread(target=answer, args=each) for each in enumerate(pickle.load(sys.stdin.buffer))
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    os._exit(0)  # without waiting for any library's threads


if __name__ == "__main__":
    main()
