"""The clients, which send a segment's requests as far as they are let."""

import asyncio
import time

from .client import Attempt, ClientConnection
from .plan import Plan

CLIENTS = 48


class Traffic:
    def __init__(self, seed, engine, sidecar, on_ended):
        self.seed = seed
        self.engine = engine
        self.sidecar = sidecar
        self.on_ended = on_ended
        self.segment = None
        self.sent = self.limit = 0
        self.under_way = {}  # oldest first
        self.connections = [None] * CLIENTS
        self.limit_raised, self.limit_reached = asyncio.Event(), asyncio.Event()

    async def run(self):
        await asyncio.gather(*map(self.client, range(CLIENTS)))

    async def send_up_to(self, limit):
        """Returns while the last requests are still under way."""
        self.limit = max(self.limit, limit)
        self.limit_reached.clear()
        self.limit_raised.set()
        self.limit_raised.clear()
        if self.sent < self.limit:
            await self.limit_reached.wait()

    def close_connections(self):
        for connection in filter(None, self.connections):
            connection.transport.close()

    async def client(self, number):
        while True:
            while self.sent >= self.limit:
                await self.limit_raised.wait()
            plan = Plan(self.seed, self.sent)
            attempt = Attempt(plan, self.engine.life, self.sidecar.life)
            self.segment.attempts[plan.serial] = self.under_way[plan.serial] = attempt
            self.sent += 1
            if self.sent == self.limit:
                self.limit_reached.set()
            if connection := await self.connection_for(attempt, number):
                await connection.send(attempt)
            attempt.ended = time.time()
            self.on_ended(attempt)
            del self.under_way[plan.serial]

    async def connection_for(self, attempt, number):
        life, connection = attempt.sidecar_life, self.connections[number]
        if connection and (attempt.plan.connection == "fresh" or connection.life is not life):
            connection.transport.close()
        if connection and not connection.transport.is_closing():
            return connection
        try:
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: ClientConnection(life), *life.address
            )
            if connection.transport.is_closing():
                raise ConnectionResetError
        except ConnectionError as error:
            attempt.ending, attempt.breakage = "broken", f" by {error!r} while connecting"
            return None
        self.connections[number] = connection
        return connection
