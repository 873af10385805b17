"""The server's OpenAPI description, made from the types that it reads and writes."""

from typing import Any

import msgspec

from cvrflow import __version__
from cvrflow.components.scoring.routing import Router
from cvrflow.server.messages import (
    MAX_BODY_BYTES,
    MAX_COLUMNS,
    MAX_NESTING,
    MAX_ROWS,
    Failure,
    Health,
    Invocation,
    Predictions,
    Ranking,
    RankRequest,
    Score,
)

_TYPES = (Failure, Health, Invocation, Predictions, Ranking, RankRequest, Score)
_FAILURES = {
    "400": "The body cannot be read.",
    "401": "The token is missing or wrong.",
    "413": f"More than {MAX_BODY_BYTES // 2**20} MiB, {MAX_ROWS:,} rows or {MAX_COLUMNS:,} columns.",
    "422": f"A missing column, a bad value, an unknown traffic type, or nesting over {MAX_NESTING} levels.",
}


def description(router: Router, needs_token: bool) -> dict[str, Any]:
    _, schemas = msgspec.json.schema_components(_TYPES, ref_template="#/components/schemas/{name}")
    failures = {status: _reply(meaning, _named("Failure")) for status, meaning in _FAILURES.items()}

    def post(summary: str, request: dict[str, Any], reply: dict[str, Any]) -> dict[str, Any]:
        body = {"required": True, "content": {"application/json": {"schema": request}}}
        return {
            "post": {"summary": summary, "requestBody": body, "responses": {"200": _reply("OK", reply), **failures}}
        }

    def get(summary: str, reply: dict[str, Any]) -> dict[str, Any]:
        return {"get": {"summary": summary, "responses": {"200": reply}}}

    return {
        "openapi": "3.1.0",
        "info": {"title": "cvrflow scoring", "version": __version__},
        "paths": {
            "/score": post("The probability of a sale for a click, or for each", _any("Click"), _any("Score")),
            "/rank": post("Candidates by probability times payout", _named("RankRequest"), _named("Ranking")),
            "/invocations": post("Scores in MLflow's format", _named("Invocation"), _named("Predictions")),
            "/health": get("The champions, their age, and any problem", _reply("OK", _named("Health"))),
            "/metrics": get("Prometheus metrics", {"description": "OK", "content": {"text/plain": {}}}),
        },
        "components": {
            "schemas": {**schemas, "Click": _click(router)},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if needs_token else [],
    }


def _click(router: Router) -> dict[str, Any]:
    traffic, route = max(router.routes.items(), key=lambda item: len(item[1].scorer.columns))
    needed = set.intersection(*(set(own.scorer.columns) for own in router.routes.values())) | {router.column}
    return {
        "type": "object",
        "description": "Raw values by column. null is a missing value, and other columns are ignored.",
        "properties": {name: {"type": ["string", "number", "boolean", "null"]} for name in router.columns},
        "required": [name for name in router.columns if name in needed],
        "examples": [route.scorer.example() | ({router.column: traffic} if router.column else {})],
    }


def _named(name: str) -> dict[str, Any]:
    return {"$ref": f"#/components/schemas/{name}"}


def _any(name: str) -> dict[str, Any]:
    return {"oneOf": [_named(name), {"type": "array", "items": _named(name), "maxItems": MAX_ROWS}]}


def _reply(meaning: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": meaning, "content": {"application/json": {"schema": schema}}}
