"""A webhook and a mail server on loopback, and alerts to send them."""

import email
import email.policy
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from stream_detector.alerts.incident import iso_time
from stream_detector.bus.broker import free_port

SECRET = "s3cr3t-t0ken"


@contextmanager
def webhook():
    """`hook.got` has the messages that it took. It answers with `hook.status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), hook.status
            (hook.got if status == 200 else hook.refused).append(body)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hook:
        hook.got, hook.refused, hook.status = [], [], 200
        hook.url = f"json://127.0.0.1:{hook.server_port}/{SECRET}"
        threading.Thread(target=hook.serve_forever, args=[0.05], daemon=True).start()
        yield hook
        hook.shutdown()


@contextmanager
def mail_server():
    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    inbox = Inbox()
    server = Controller(inbox, "127.0.0.1", free_port())
    inbox.url = f"mailto://127.0.0.1:{server.port}?smtp=127.0.0.1&from=detector@example.org&to=duty@example.org"
    server.start()
    yield inbox
    server.stop()


def incident(number, entity="Freezer", severity="critical", outcome=None, at=None, **others):
    """An incident's event, as on the alerts topic. `at` is in Unix seconds."""
    moment = iso_time((time.time() if at is None else at) * 1e6)
    fault = {"attribute": "temp", "kind": "offset", "direction": "up", "value": -2.5, "unit": "°C"}
    return {
        "@timestamp": moment,
        "first_time": moment,
        "last_time": moment,
        "message": "",
        "version": 1,
        "id": f"{number:016x}",
        "type": "outliers",
        "event": "close" if outcome else "open",
        "outcome": outcome,
        "entity": entity,
        "severity": severity,
        "reason": "temp -2.5 °C, usually -19 to -17",
        "outliers": 3,
        "shard": 0,
        "first_row": 5,
        "last_row": 7,
        "attributes": [fault | {"usual_low": -19, "usual_high": -17}],
        **others,
    }
