"""A web server and a mail server on loopback, which keep what they are sent."""

import email
import email.policy
import json
import socketserver
import threading
from http.server import BaseHTTPRequestHandler

TOKEN = "s3cr3tT0ken"


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads, block_on_close = True, False

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _WebHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.tries += 1
        if server.hangs:  # a byte at a time, so that no read times out
            while not server.closing.wait(0.2):
                self.wfile.write(b"H")
            return
        if server.status == 200:
            server.paths.append(self.path)
            server.bodies += [json.loads(body)] if body else []
        self.send_response(server.status)
        self.end_headers()
        self.wfile.write(b"ok" if server.status == 200 else json.dumps({"description": self.path}).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


class WebServer(_Server):
    def __init__(self):
        self.status, self.hangs, self.tries, self.paths, self.bodies = 200, False, 0, [], []
        super().__init__(_WebHandler)
        self.url, self.heartbeat_url = f"json://{self.address}/{TOKEN}", f"http://{self.address}/ping/{TOKEN}"

    def handle_error(self, *_):
        pass

    @property
    def headlines(self):
        return [body["title"].partition(": ")[2] for body in self.bodies]

    @property
    def text(self):
        return "\n".join(body["message"] for body in self.bodies)

    def forget(self):
        self.tries, self.paths, self.bodies = 0, [], []


class _MailHandler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 here\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mails.append(email.message_from_bytes(data, policy=email.policy.default))
            answer = b"221 bye" if line.upper().startswith(b"QUIT") else b"550 no" if b"nobody@" in line else b"250 ok"
            self.wfile.write(answer + b"\r\n")


class MailServer(_Server):
    def __init__(self):
        self.mails = []
        super().__init__(_MailHandler)
        self.url = f"mailto://{self.address}?from=barcast@example.com&to=trader@example.com&mode=insecure"
