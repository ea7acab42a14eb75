"""Turning away the WebSocket messages that would make OpenEnv close the connection, and lose its episode."""

from dataclasses import dataclass
from typing import Any

from openenv.core.env_server.types import WSErrorCode, WSErrorResponse
from pydantic import TypeAdapter, ValidationError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_MESSAGE_BYTES = 2**20
_JSON_OBJECT = TypeAdapter(dict[str, Any])


@dataclass(frozen=True)
class ScreenMessages:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_screened() -> Message:
            while (event := await receive())["type"] == "websocket.receive":
                if (objection := _objection(event.get("text"))) is None:
                    break
                error = WSErrorResponse(data={"message": objection, "code": WSErrorCode.VALIDATION_ERROR})
                await send({"type": "websocket.send", "text": error.model_dump_json()})
            return event

        await self.app(scope, receive_screened, send)


def _objection(text: str | None) -> str | None:
    if text is None:
        return "send JSON in a text frame, not a binary one"
    if len(text.encode()) > MAX_MESSAGE_BYTES:
        return f"a message may have {MAX_MESSAGE_BYTES:,} bytes at most"
    try:
        _JSON_OBJECT.validate_json(text)
    except ValidationError as error:
        return f"a message must be a JSON object: {error.errors()[0]['msg']}"
    return None
