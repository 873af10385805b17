"""The server's answers, each from one request's body and one unchanging set of champions."""

import time

import msgspec
import numpy as np

from cvrflow.components.data.columns import CellError
from cvrflow.components.errors import InputError
from cvrflow.components.scoring.routing import Router
from cvrflow.registry.follower import Follower
from cvrflow.server.messages import (
    ChampionHealth,
    Click,
    Health,
    Predictions,
    Ranked,
    Ranking,
    RankRequest,
    Score,
    check_limits,
    decode,
    invoked_clicks,
)

_CLICKS: "msgspec.json.Decoder[Click | list[Click]]" = msgspec.json.Decoder(Click | list[Click])
_RANK_REQUEST = msgspec.json.Decoder(RankRequest)


def score(router: Router, body: bytes) -> Score | list[Score]:
    request = decode(body, _CLICKS)
    if isinstance(request, list):
        return _scores(router, body, request)
    check_limits(body, [request])
    probability, route = router.record(request)
    return Score(probability, route.model, route.version)


def invoke(router: Router, body: bytes, content_type: str) -> Predictions:
    return Predictions([one.probability for one in _scores(router, body, invoked_clicks(body, content_type))])


def rank(router: Router, body: bytes) -> Ranking:
    """The most valuable candidate first. Equals keep their order."""
    request = decode(body, _RANK_REQUEST)
    check_limits(body, request.candidates, request.context)
    try:
        probability, route = router.candidates(request.candidates, request.context)
    except CellError as error:
        raise InputError(f"At candidate {error.row}, {error.problem}") from None
    value = probability * _payouts(request)
    order = np.argsort(-value, kind="stable")[: request.top]
    ranked = map(Ranked, order.tolist(), probability[order].tolist(), value[order].tolist())
    return Ranking(list(ranked), route.model, route.version)


def health(follower: Follower) -> Health:
    serving, outage, broken = follower.serving, follower.outage, follower.problems
    champions = {
        name: ChampionHealth(
            serving.router.routes[name].model,
            serving.router.routes[name].version,
            round(time.time() - seat.champion.created, 1) if seat.champion else None,
            broken.get(name),
        )
        for name, seat in serving.seats.items()
    }
    problems = [f"The registry is down, so the local copy serves. {outage}"] if outage else []
    problems += broken.values()
    return Health("degraded" if problems else "ok", follower.dataset, "down" if outage else "up", problems, champions)


def _scores(router: Router, body: bytes, clicks: list[Click]) -> list[Score]:
    check_limits(body, clicks)
    try:
        probability, routes = router.records(clicks)
    except CellError as error:
        raise InputError(f"At index {error.row}, {error.problem}") from None
    return [Score(own, route.model, route.version) for own, route in zip(probability.tolist(), routes, strict=True)]


def _payouts(request: RankRequest) -> list[float]:
    usual = request.context.get("payout", 1.0)
    given = [candidate.get("payout", usual) for candidate in request.candidates]
    try:
        return msgspec.convert(given, list[float])
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$", "`candidates")
        raise InputError(f'"payout" must be a number, or be left out: {problem}.') from None
