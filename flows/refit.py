"""Keep champions fresh between studies."""

from prefect import flow

from cvrflow.components.report.record import Standing
from cvrflow.flows.crowning import refresh, unchanged
from cvrflow.flows.run import check_and_keep, one_at_a_time
from cvrflow.infra.progress import log
from cvrflow.infra.settings import Settings
from cvrflow.infra.sources import current
from cvrflow.registry.champions import Registry


def refit(settings: Settings, stored: bool = False) -> dict[str, Standing]:
    """Fit each champion's recipe on the newest rows, and promote the result unless it is worse."""

    @flow(name="refit")
    def refit_champions() -> dict[str, Standing]:
        clicks, standings = current(settings, stored), {}
        with one_at_a_time(settings, clicks.dataset):
            check_and_keep(clicks, settings)
            for name, (traffic,) in clicks.traffic(settings).items():
                champion = Registry(settings).champion(clicks.dataset, name)
                if champion is None or not champion.is_ours:
                    standings[name] = unchanged(champion, "there is no champion to refit; a study must find one")
                elif champion.card.basis != traffic.basis:
                    standings[name] = unchanged(
                        champion, "its columns, true rate or horizon changed; that takes a study"
                    )
                else:
                    standings[name] = refresh(
                        settings, traffic, champion, champion.card.figures, champion.card.study_run
                    )
                log.info("%s: %s.", name, standings[name].reason)
        return standings

    return refit_champions()
