"""A service that a subscription posts orders to. It has no Kafka code. Usage: service.py PORT"""

import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks.webhooks import Webhook, WebhookVerificationError

WEBHOOK = Webhook(os.environ["WEBHOOK_SECRET"])


class Orders(BaseHTTPRequestHandler):
    error_message_format = "%(message)s"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        try:
            order = WEBHOOK.verify(body, dict(self.headers))
        except (WebhookVerificationError, ValueError) as error:  # 401 is retried, and 400 is a dead letter
            return self.send_error(400 if isinstance(error, ValueError) else 401, type(error).__name__)
        print("charged", self.headers["webhook-id"], order, flush=True)
        self.send_response(204)
        self.end_headers()


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Orders).serve_forever()
