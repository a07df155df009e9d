"""A reverse proxy that serves the console with TLS under a sub-path, and signs its one visitor in."""

import contextlib
import ssl
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATH = "/tools/retries/"


class Proxy(ThreadingHTTPServer):
    def __init__(self, router, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.router, self.identity, self.has_expired, self.strays = router, {}, False, []
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}{PATH}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def sign_in(self, user, group):
        secret = "the-secret-of-the-proxy"
        self.identity = {"X-Proxy-Secret": secret, "X-Forwarded-User": user, "X-Forwarded-Groups": group}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # The browser drops connections as it pleases.
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.path.startswith(PATH):
            self.server.strays.append(self.path)
            return self.answer(404, [], b"")
        if self.server.has_expired:
            return self.answer(302, [("Location", "/sign-in")], b"")
        try:
            with contextlib.closing(HTTPConnection(self.server.router)) as router:
                headers = {**self.headers, **self.server.identity}
                router.request(self.command, f"/{self.path.removeprefix(PATH)}", body, headers)
                response = router.getresponse()
                answer = response.status, response.getheaders(), response.read()
        except OSError:
            answer = 502, [], b"Bad gateway"
        self.answer(*answer)

    do_POST = do_GET

    def answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
