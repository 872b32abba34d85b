"""An OTLP/HTTP collector that has outages on demand."""

import asyncio
import json
import time
from collections import deque

from harness.ports import reserve_port

from .messages import MessageReader

RECENT_SPANS = 50_000
STATUSES = ("503", "401", "400")
OUTAGES = ("refusing", "hanging", *STATUSES)
ANSWER = b"HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}"


class CollectorConnection(MessageReader):
    def __init__(self, collector):
        self.collector = collector

    def connection_made(self, transport):
        super().connection_made(transport)
        self.collector.transports.add(transport)

    def connection_lost(self, error):
        self.collector.transports.discard(self.transport)

    def on_message(self):
        if self.collector.outage is None:
            self.transport.write(ANSWER % b"200 OK")
            self.collector.accept(self.body, self)
        elif self.collector.outage in STATUSES:
            self.transport.write(ANSWER % f"{self.collector.outage} Outage".encode())


class Collector:
    def __init__(self, lineage):
        self.lineage = lineage
        self.recent = deque(maxlen=RECENT_SPANS)  # when each came, and its id
        self.port = reserve_port()
        self.transports = set()
        self.outage = None
        self.last_connection, self.last_ids = None, []
        self.in_doubt = set()  # the ids of spans that may rightly come again

    async def listen(self):
        self.server = await asyncio.get_running_loop().create_server(
            lambda: CollectorConnection(self), "127.0.0.1", self.port, reuse_port=True
        )

    def accept(self, batch, connection):
        # An answer is lost only with its connection: to an outage, a timeout or a kill.
        if connection is not self.last_connection:
            self.in_doubt.update(self.last_ids)
        self.last_connection, self.last_ids = connection, []
        for resource in json.loads(batch)["resourceSpans"]:
            for scope in resource["scopeSpans"]:
                for span in scope["spans"]:
                    self.last_ids.append(span["spanId"])
                    if span["spanId"] in self.in_doubt:
                        self.lineage.note_repeat(span, scope["scope"]["name"])
                    else:
                        self.lineage.check(span, scope["scope"]["name"])
        now = time.time()
        self.recent.extend((now, span_id) for span_id in self.last_ids)

    def doubt_since(self, start):
        """A kill can come before tracecar has noted that these have left."""
        self.in_doubt.update(span_id for at, span_id in self.recent if at >= start)

    def drop_connections(self):
        for transport in list(self.transports):
            transport.abort()

    def begin_outage(self, outage):
        self.outage = outage
        if outage == "refusing":
            self.server.close()
            self.drop_connections()

    async def end_outage(self):
        outage, self.outage = self.outage, None
        if outage not in STATUSES:
            self.drop_connections()
        if outage == "refusing":
            await self.listen()
