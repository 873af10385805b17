"""The scoring server's routes, its token check, and its errors as JSON."""

from collections.abc import Awaitable, Callable, Mapping
from hmac import compare_digest
from time import perf_counter

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from cvrflow.components.errors import CvrflowError, InputError
from cvrflow.infra.progress import log
from cvrflow.registry.follower import Follower
from cvrflow.server import answers
from cvrflow.server.messages import MAX_BODY_BYTES, Failure, TooLargeError, UnreadableError
from cvrflow.server.metrics import Metrics
from cvrflow.server.openapi import description

Answer = Callable[[Request, bytes], object]
_STATUS: dict[type, int] = {UnreadableError: 400, TooLargeError: 413}


def create_app(follower: Follower, token: str | None = None) -> Starlette:
    """Handlers score on the event loop: a hop to a thread would cost more than the scoring."""
    metrics = Metrics(follower)

    def allowed(request: Request) -> bool:
        if token is None:
            return True
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and compare_digest(given.encode("latin-1"), token.encode())

    def endpoint(path: str, answer: Answer) -> Callable[[Request], Awaitable[Response]]:
        async def handle(request: Request) -> Response:
            started = perf_counter()
            if allowed(request):
                response = await _respond(request, answer)
            else:
                refusal = Failure('Send the server\'s token in the header "Authorization: Bearer TOKEN".')
                response = _json(refusal, 401, {"WWW-Authenticate": "Bearer"})
            metrics.observe(path, response.status_code, perf_counter() - started)
            return response

        return handle

    async def health(request: Request) -> Response:
        state = answers.health(follower)
        # A load balancer's probe carries no token.
        return _json(state if allowed(request) else {"status": state.status})

    posts: dict[str, Answer] = {
        "/score": lambda _, body: answers.score(follower.serving.router, body),
        "/rank": lambda _, body: answers.rank(follower.serving.router, body),
        "/invocations": lambda request, body: answers.invoke(
            follower.serving.router, body, request.headers.get("content-type", "")
        ),
    }
    gets: dict[str, Answer] = {
        "/metrics": lambda *_: Response(metrics.text(), media_type=CONTENT_TYPE_LATEST),
        "/openapi.json": lambda *_: description(follower.serving.router, needs_token=token is not None),
    }

    async def no_route(_: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        offered = f"This server answers POST {', '.join(posts)} and GET /health, {', '.join(gets)}."
        return _json(Failure(f"{error.detail}. {offered}"), error.status_code, error.headers)

    routes = [
        *(Route(path, endpoint(path, answer), methods=["POST"]) for path, answer in posts.items()),
        *(Route(path, endpoint(path, answer)) for path, answer in gets.items()),
        Route("/health", health),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: no_route})


async def _respond(request: Request, answer: Answer) -> Response:
    try:
        result = answer(request, await _body(request))
    except InputError as error:
        return _json(Failure(str(error)), _STATUS.get(type(error), 422))
    except (UnicodeError, OverflowError) as error:
        return _json(Failure(f"A value cannot be read: {error}."), 422)
    except ClientDisconnect:
        return _json(Failure("The request ended before its body did."), 400)
    except Exception as error:
        log.error(f"{request.url.path} failed: {type(error).__name__}: {error}")
        return _json(Failure(str(error) if isinstance(error, CvrflowError) else "See the server's log."), 500)
    return result if isinstance(result, Response) else _json(result)


async def _body(request: Request) -> bytes:
    """Stops reading at the limit, whatever length the request claims."""
    parts, size = [], 0
    async for part in request.stream():
        parts.append(part)
        size += len(part)
        if size > MAX_BODY_BYTES:
            raise TooLargeError(f"The body is over the limit of {MAX_BODY_BYTES // 2**20} MiB. Send it in parts.")
    return b"".join(parts)


def _json(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, headers, "application/json")
