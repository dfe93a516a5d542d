import re

import httpx2
import pytest


@pytest.fixture
def serve(project):
    """Starts a command that serves the pages on a free port, and returns a client of them."""
    clients = []

    def start(*command, env=None):
        server = project.spawn(*(command or ["ui"]), "--port", 0, env=env)
        server.wait_for_output("The pages are at")
        port = re.search(r"http://\S+:(\d+)", server.output)[1]
        clients.append(httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60))
        clients[-1].server = server
        return clients[-1]

    yield start
    for client in clients:
        client.close()
        assert "Traceback" not in client.server.output
