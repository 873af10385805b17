"""Prefect's server application, which tries a request again when its SQLite file was busy."""

import asyncio
from typing import Any

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_BUSY = 503
_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.5, 1)


def application() -> ASGIApp:
    from prefect.server.api.server import create_app

    return patient(create_app(final=True))


def patient(app: ASGIApp) -> ASGIApp:
    """Prefect answers 503 and rolls back. Its client then waits seconds to try again, and its UI gives up."""

    async def wrapped(scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        body = await Request(scope, receive).body()
        for pause in _PAUSES:
            if await _answered(app, dict(scope), _replaying(body, receive), send):
                return None
            await asyncio.sleep(pause)
        return await app(scope, _replaying(body, receive), send)

    return wrapped


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay


async def _answered(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> bool:
    busy = False

    async def forward(message: Message) -> None:
        nonlocal busy
        busy = busy or message.get("status") == _BUSY
        if not busy:
            await send(message)

    try:
        await app(scope, receive, forward)
    except Exception:
        if not busy:  # Starlette raises the error again after answering it
            raise
    return not busy
