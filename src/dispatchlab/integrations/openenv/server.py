"""The routes, their limits, and the server that runs them."""

import json
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.encoders import jsonable_encoder
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from openenv.core.env_server import HTTPEnvServer
from openenv.core.env_server.mcp_types import JsonRpcErrorCode, JsonRpcResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import HTTPConnection

from dispatchlab.envs import Environment, Task
from dispatchlab.envs.base import PromptStyle
from dispatchlab.errors import InputError
from dispatchlab.integrations.openenv.connections import LimitedHttp, NoteDrops
from dispatchlab.integrations.openenv.models import ChatObservation, EpisodeState, action_class
from dispatchlab.integrations.openenv.screening import MAX_MESSAGE_BYTES, ScreenMessages
from dispatchlab.integrations.openenv.session import Session

_PROTOCOL_VERSION = "1.0.0"
_SPARE_CONNECTIONS = 64
"""For plain HTTP, so that a full server still answers its health check."""
_MAX_FRAME_BYTES = 4 * MAX_MESSAGE_BYTES
"""A larger message isn't even read: its connection is closed."""


def build_server(
    environment: Environment[Any], tasks: Sequence[Task], max_clients: int, prompt: PromptStyle = "full"
) -> uvicorn.Server:
    # FastAPI's own documentation pages load scripts from other hosts.
    app = FastAPI(title=environment.name, version=_PROTOCOL_VERSION, docs_url=None, redoc_url=None)
    app.router.dependencies.append(Depends(_refuse_clashing_keys))
    app.add_middleware(ScreenMessages)
    app.add_middleware(NoteDrops)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_MESSAGE_BYTES)
    app.add_exception_handler(InputError, _bad_request)
    app.exception_handler(RequestValidationError)(_invalid_request)
    app.post("/mcp", include_in_schema=False)(_no_mcp)
    HTTPEnvServer(
        partial(Session, environment, {task.id: task for task in tasks}, prompt),
        action_class(environment),
        ChatObservation,
        max_concurrent_envs=max_clients,
        env_name=environment.name,
        state_cls=EpisodeState,
    ).register_routes(app)
    config = uvicorn.Config(
        app,
        log_level="warning",
        http=LimitedHttp,
        limit_concurrency=max_clients + _SPARE_CONNECTIONS + 1,
        ws_max_size=_MAX_FRAME_BYTES,
        ws_per_message_deflate=False,
    )
    return uvicorn.Server(config)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"can't listen on {host}, port {port}: {error.strerror}") from error
    # asyncio sets this only on the sockets that it opens itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


async def _refuse_clashing_keys(connection: HTTPConnection) -> None:
    """OpenEnv passes a body's keys as keyword arguments, beside two of its own."""
    body = None
    if isinstance(connection, Request) and connection.url.path in ("/reset", "/step"):
        with suppress(ValueError, RecursionError):  # FastAPI refuses it with the cause
            body = await connection.json()
    if isinstance(body, dict) and (clashing := body.keys() & {"self", "func"}):
        raise InputError(f"unknown key {min(clashing)!r}")


def _bad_request(_: Request, error: Exception) -> Response:
    return _refusal(400, str(error))


def _invalid_request(_: Request, error: RequestValidationError) -> Response:
    """FastAPI's own answer, less the input that it quotes where JSON can't hold that, as with NaN."""
    try:
        return _refusal(422, jsonable_encoder(error.errors()))
    except (ValueError, RecursionError):
        return _refusal(422, [{key: each[key] for key in ("type", "loc", "msg")} for each in error.errors()])


def _refusal(status: int, detail: Any) -> Response:
    """In ASCII, since a key that it names may hold half a character."""
    return Response(json.dumps({"detail": detail}, allow_nan=False), status, media_type="application/json")


def _no_mcp() -> dict[str, Any]:
    """In place of OpenEnv's route, which opens sessions that no dropped connection would ever free."""
    advice = "this environment has no MCP tools; play it on the WebSocket at /ws"
    return JsonRpcResponse.error_response(JsonRpcErrorCode.METHOD_NOT_FOUND, advice).model_dump()
