"""From the gate's decision to the registry: refit the winner on the newest rows, and publish it."""

from msgspec.structs import replace

from cvrflow.components.model.card import Figures, Verdict
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.report.record import Standing
from cvrflow.components.study.contest import Contest
from cvrflow.components.study.gate import Decision
from cvrflow.components.study.refitting import check_refit, first_unseen, fit_newest, is_older
from cvrflow.components.study.traffic import Traffic
from cvrflow.flows.promote import publish
from cvrflow.flows.tasks import opaque, uncached_task
from cvrflow.infra.progress import log
from cvrflow.infra.settings import Settings
from cvrflow.registry.champions import Registry
from cvrflow.registry.entries import CHALLENGER, Version

_DOMINANT = 0.5

refit = uncached_task("refit on the newest rows")(fit_newest)
compare = uncached_task("compare with the champion")(check_refit)


def settle(
    settings: Settings,
    dataset: str,
    contest: Contest,
    decision: Decision,
    champion: Version | None,
    study_run: str,
    promote: bool,
) -> Standing:
    """Act on a study's decision for one traffic type."""
    traffic, recipe, verdict = contest.newest, decision.recipe, decision.verdict
    figures = contest.figures(recipe)
    if promote:
        Registry(settings).note_traffic(dataset, traffic.name, traffic.rate, traffic.rows.schema)
    if not (recipe and verdict.passed):
        standing = unchanged(champion, verdict.reason)
    elif not promote:
        standing = unchanged(champion, f"a study promotes nothing; the winner passes the gate: {verdict.reason}")
    elif champion and champion.is_ours and (champion.card.recipe, champion.card.basis) == (recipe, traffic.basis):
        standing = refresh(settings, traffic, champion, figures, study_run, f"{verdict.reason}; ")
    elif champion and champion.is_ours and is_older(traffic, champion.card):
        standing = unchanged(champion, "the champion was trained on newer rows than this log has")
    else:
        standing = _crown(settings, dataset, traffic, recipe, figures, verdict, champion, study_run)
    if settings.preset == "deep" and recipe and not standing.importance:  # paper 2's Figure 2
        _, card = refit(dataset, opaque(traffic), recipe, settings.seed, figures, verdict, study_run)
        standing = replace(standing, importance=card.importance, fits=standing.fits + 1)
    return standing


def refresh(
    settings: Settings, traffic: Traffic, champion: Version, figures: Figures, study_run: str | None, why: str = ""
) -> Standing:
    """Refit the champion's own recipe, if there are newer rows and the result is no worse."""
    card = champion.card
    if first_unseen(traffic, card) == len(traffic.rows):
        standing = unchanged(champion, "the champion's recipe stays, and there are no newer rows to refit it on")
        return replace(standing, importance=card.importance)
    verdict = compare(opaque(traffic), card, opaque(Registry(settings).load(champion)), settings.seed)
    if not verdict.passed:
        return replace(unchanged(champion, f"the refit is held back: {verdict.reason}"), fits=1)
    verdict = Verdict(True, f"{why}refitted, and {verdict.reason}")
    standing = _crown(settings, card.dataset, traffic, card.recipe, figures, verdict, champion, study_run)
    return replace(standing, fits=standing.fits + 1)


def unchanged(champion: Version | None, reason: str) -> Standing:
    return Standing(
        promoted=False,
        reason=reason,
        model=champion.name if champion else None,
        version=champion.number if champion else None,
    )


def _crown(
    settings: Settings,
    dataset: str,
    traffic: Traffic,
    recipe: Recipe,
    figures: Figures,
    verdict: Verdict,
    champion: Version | None,
    study_run: str | None,
) -> Standing:
    if waiting := _same_challenger(settings, dataset, traffic, recipe):
        reason = f"version {waiting.number} already waits as the challenger for `cvrflow promote`"
        return Standing(promoted=False, reason=reason, model=waiting.name, version=waiting.number)
    model, card = refit(dataset, opaque(traffic), recipe, settings.seed, figures, verdict, study_run)
    if not card.verdict.passed:
        return unchanged(champion, card.verdict.reason)
    _point_out_dominance(traffic.name, card.importance)
    published = publish(opaque(settings), opaque(model), opaque(card), champion.number if champion else None)
    return Standing(
        promoted=published.promoted,
        reason=published.reason,
        model=published.model,
        version=published.version or (champion.number if champion else None),
        importance=card.importance,
        fits=1,
    )


def _same_challenger(settings: Settings, dataset: str, traffic: Traffic, recipe: Recipe) -> Version | None:
    """While a person has yet to decide, the same model is not registered again with every run."""
    registry = Registry(settings)
    entry = registry.entry(dataset, traffic.name)
    if not entry or CHALLENGER not in entry.aliases or not (entry.paused or settings.promotion == "manual"):
        return None
    waiting = registry.version(entry.name, entry.aliases[CHALLENGER])
    wanted = (recipe, traffic.basis, traffic.snapshot.digest)
    return (
        waiting
        if waiting.is_ours and (waiting.card.recipe, waiting.card.basis, waiting.card.snapshot) == wanted
        else None
    )


def _point_out_dominance(traffic: str, importance: dict[str, float]) -> None:
    for name, share in importance.items():
        if share > _DOMINANT and len(importance) > 2:
            log.warning(
                '"%s" carries %.0f%% of the model for %s. '
                "If it is known only after the click, leave it out with --ignore.",
                *(name, 100 * share, traffic),
            )
