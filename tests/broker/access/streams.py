"""Lets schemathesis check a stream, by its last line."""

import json

import schemathesis


@schemathesis.deserializer("application/x-ndjson")
def last_line(_context, response):
    return json.loads(response.content.splitlines()[-1])
