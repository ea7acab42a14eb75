"""Clients that stall or vanish: none keeps a place from others, and each costs one line of the log."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import h11
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketDisconnect, WebSocketDisconnected
from uvicorn.protocols.http.h11_impl import H11Protocol

_MOST_REQUEST_SECONDS = 20
_TIMED_OUT = b"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"


def _log(client: tuple[str, int] | None, event: str) -> None:
    name = "A client" if client is None else f"The client at {client[0]}, port {client[1]},"
    logging.getLogger("uvicorn.error").warning("%s %s", name, event)


class LimitedHttp(H11Protocol):
    """uvicorn waits for a request for ever, and its own limit on connections only answers with 503."""

    _deadline: asyncio.TimerHandle | None = None
    """Set while the server waits for a request, or for the rest of one."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._start_waiting()
        # uvicorn's check would also count the handlers of connections that have just made room.
        limit, self.limit_concurrency = self.config.limit_concurrency, None
        if limit and len(self.connections) >= limit:
            # The one that has waited longest makes room, which is this one if all others are in use.
            others = (each for each in self.connections if isinstance(each, LimitedHttp))
            deadlines = {each: each._deadline.when() for each in others if each._deadline}
            min(deadlines, key=deadlines.__getitem__)._give_up()

    def handle_events(self) -> None:
        super().handle_events()
        became_websocket = self not in self.connections
        if became_websocket or self.conn.their_state not in (h11.IDLE, h11.SEND_BODY):
            self._stop_waiting()
        else:
            self._start_waiting()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline and self._is_half_sent:
            _log(self.client, "went away in the middle of a request")
        self._stop_waiting()
        super().connection_lost(exc)

    @property
    def _is_half_sent(self) -> bool:
        begun = self.conn.their_state is h11.SEND_BODY or bool(self.conn.trailing_data[0])
        return begun and self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE)

    def _start_waiting(self) -> None:
        """More bytes don't put the deadline off, or a trickle would hold its place for ever."""
        self._deadline = self._deadline or self.loop.call_later(_MOST_REQUEST_SECONDS, self._give_up)

    def _stop_waiting(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def _give_up(self) -> None:
        self._stop_waiting()
        if self._is_half_sent:
            _log(self.client, "did not finish its request in time")
            self.transport.write(_TIMED_OUT)
        self.connections.discard(self)
        self.transport.close()


@dataclass(frozen=True)
class NoteDrops:
    """OpenEnv tries to tell a client that has gone of its going, which would end in a traceback."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            await self.app(scope, receive, send)
            return
        dropped = False

        async def receive_watched() -> Message:
            nonlocal dropped
            event = await receive()
            # uvicorn passes on a reason, if only an empty one, where either side closed in good order.
            dropped |= event["type"] == "websocket.disconnect" and "reason" not in event
            return event

        async def send_watched(event: Message) -> None:
            nonlocal dropped
            try:
                await send(event)
            except OSError:
                dropped |= event["type"] != "websocket.close"
                raise

        with suppress(WebSocketDisconnect, WebSocketDisconnected):
            await self.app(scope, receive_watched, send_watched)
        if dropped:
            _log(scope.get("client"), "lost its WebSocket, so its episode is freed")
