import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import requests


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


Path("page.txt").write_text("served")
server = ThreadingHTTPServer(("", 80), Quiet)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(requests.get("http://localhost/page.txt").text)
