"""Keep champions fresh between studies."""

from prefect import flow

from cvrflow.components.report.record import Standing
from cvrflow.components.study.gate import FEWEST_SALES
from cvrflow.components.study.refitting import first_unseen
from cvrflow.components.study.traffic import Traffic
from cvrflow.flows.crowning import Candidate, refresh, runnable_recipe, unchanged, waiting_challenger
from cvrflow.flows.run import check, one_at_a_time
from cvrflow.infra.progress import log
from cvrflow.infra.settings import Settings
from cvrflow.infra.sources import current
from cvrflow.registry.champions import Registry

_FRESH_SALES = 2 * FEWEST_SALES  # half of them are held out to judge the refit


def refit(settings: Settings, stored: bool = False) -> dict[str, Standing]:
    """Fit each champion's recipe on the newest rows, and promote the result unless it is worse."""

    @flow(name="refit")
    def refit_champions() -> dict[str, Standing]:
        clicks, standings = current(settings, stored), {}
        with one_at_a_time(settings, clicks.dataset):
            check(clicks, settings)
            for name, (traffic,) in clicks.traffic(settings).items():
                standings[name] = _refit_one(settings, clicks.dataset, traffic)
                log.info("%s: %s.", name, standings[name].reason)
        return standings

    return refit_champions()


def _refit_one(settings: Settings, dataset: str, traffic: Traffic) -> Standing:
    champion = Registry(settings).champion(dataset, traffic.name)
    if not (champion and runnable_recipe(settings, champion)):
        return unchanged(champion, "there is no champion that can be refitted; a study must find one")
    card = champion.card
    traffic = traffic.as_for(card)
    if card.basis != traffic.basis:
        return unchanged(champion, "its columns, true rate or horizon changed; that takes a study")
    waiting = waiting_challenger(settings, dataset, traffic.name)
    if waiting and waiting.card.kind != card.kind:
        return unchanged(champion, f"a refit would displace version {waiting.number}, which waits as the challenger")
    if (sales := traffic.rows[first_unseen(traffic, card) :].sales) < _FRESH_SALES:
        return unchanged(champion, f"{sales} sales are newer than the champion, and a refit waits for {_FRESH_SALES}")
    return refresh(Candidate(settings, dataset, traffic, card.recipe, card.figures, card.study_run), champion)
