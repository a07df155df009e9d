"""Reads requests as JSON, and prints what the standardwebhooks and cloudevents libraries make of each."""

import json
import sys

from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from standardwebhooks.webhooks import Webhook

events = []
for request in json.load(sys.stdin):
    headers, body = request["headers"], bytes(request["body"])
    for secret in sys.argv[1:]:
        Webhook(secret).verify(body, headers, json_parse=False)
    event = from_http_event(HTTPMessage(headers, body))
    data = event.get_data()
    events.append({**event.get_attributes(), "data": list(data) if isinstance(data, bytes) else data})
print(json.dumps(events, default=str))
