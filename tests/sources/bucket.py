"""A folder served on loopback as the read-only S3 bucket `lake`."""

import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        query, file = dict(parse_qsl(urlsplit(self.path).query)), Path(self.translate_path(self.path))
        if "list-type" in query:
            self._send(200, self._listing(query.get("prefix", ""), query.get("start-after", "")))
        elif not file.is_file():
            self._send(404, b"")
        elif wanted := self.headers["Range"]:
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            data = file.read_bytes()
            self._send(206, data[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(data)}"})
        else:
            self._send(200, file.read_bytes())

    def _listing(self, prefix, after):
        root = Path(self.directory, "lake")
        sizes = {str(each.relative_to(root)): each.stat().st_size for each in root.rglob("*.*")}
        contents = "".join(
            f"<Contents><Key>{key}</Key><Size>{size}</Size>"
            "<LastModified>2024-03-01T00:00:00Z</LastModified></Contents>"
            for key, size in sorted(sizes.items())
            if key.startswith(prefix) and key > after
        )
        return f"<ListBucketResult>{contents}</ListBucketResult>".encode()

    def _send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def bucket(parent):
    """Serves `parent/lake`, and gives the variables that lead a client there."""
    # Not a thread: deltalake holds the interpreter's lock while it waits for some answers.
    with subprocess.Popen([sys.executable, __file__, parent], stdout=subprocess.PIPE) as server:
        try:
            yield {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{int(server.stdout.readline())}",
                "AWS_ALLOW_HTTP": "true",
                "AWS_REGION": "us-east-1",
                "AWS_ACCESS_KEY_ID": "dummy",
                "AWS_SECRET_ACCESS_KEY": "dummy",
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        finally:
            server.kill()


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=sys.argv[1])) as listening:
        print(listening.server_port, flush=True)
        listening.serve_forever()
