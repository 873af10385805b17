"""Synthetic events, and a scripted DSP on loopback that shares no code with the simulator."""

import json
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

START = 1_704_067_200


def stamp(second):
    return datetime.fromtimestamp(START + second, UTC).isoformat()


def redirect(number, **attributes):
    """The click at second `number`."""
    event = {"click_id": f"c{number}", "click_time": stamp(number), "traffic": "BEST", "site": f"s{number % 3}"}
    return event | attributes


def sale(number, delay=1, **attributes):
    return redirect(number, **attributes) | {"sale_time": stamp(number + delay)}


def redirects(start, stop):
    return [redirect(number) for number in range(start, stop)]


@dataclass
class Answer:
    body: object = ()  # bytes, or what becomes JSON
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    query: dict
    headers: dict


def in_turn(*replies):
    """Each reply once, and then the last one again and again."""
    waiting = list(replies)
    return lambda _: waiting.pop(0) if len(waiting) > 1 else waiting[0]


@contextmanager
def mock_dsp(tls=None, **routes):
    """Each route is a reply, or a function from the request to one. The server has `url` and `requests`."""
    routes = {"redirects": [], "sales": []} | routes

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            request = Request(url.path.strip("/"), dict(parse_qsl(url.query)), dict(self.headers))
            server.requests.append(request)
            reply = routes.get(request.path, Answer(status=404))
            reply = reply(request) if callable(reply) else reply
            reply = reply if isinstance(reply, Answer) else Answer(reply)
            body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            with suppress(OSError):
                self.send_response(reply.status)
                for name, value in ({"Content-Length": len(body)} | reply.headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url, server.requests = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}", []
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
