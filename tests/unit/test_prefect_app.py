import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
from starlette.testclient import TestClient

from cvrflow.infra.services import prefect_app


@pytest.mark.parametrize(("busy", "status", "attempts"), [(0, 201, 1), (2, 201, 3), (99, 503, 4)])
def test_a_request_that_meets_a_busy_database_is_tried_again_with_its_body(busy, status, attempts, monkeypatch):
    monkeypatch.setattr(prefect_app, "_PAUSES", (0, 0, 0))
    bodies = []

    async def create(request):
        bodies.append(await request.body())
        if len(bodies) <= busy:
            raise TimeoutError
        return Response(status_code=201)

    handlers = {Exception: lambda *_: Response(status_code=503)}
    app = prefect_app.patient(Starlette(routes=[Route("/", create, methods=["POST"])], exception_handlers=handlers))

    reply = TestClient(app, raise_server_exceptions=False).post("/", content=b"run", auth=("cvrflow", "secret"))

    assert (reply.status_code, bodies) == (status, [b"run"] * attempts)
