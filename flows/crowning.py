"""From the gate's decision to the registry: refit the winner on the newest rows, and publish it."""

from dataclasses import dataclass

from msgspec.structs import replace

from cvrflow.components.errors import CvrflowError
from cvrflow.components.model.card import Figures, ModelCard, Verdict
from cvrflow.components.model.model import Model
from cvrflow.components.model.recipe import Recipe
from cvrflow.components.report.record import Standing
from cvrflow.components.study.contest import Contest
from cvrflow.components.study.gate import Decision
from cvrflow.components.study.plan import make_plan
from cvrflow.components.study.refitting import check_refit, first_unseen, fit_newest, is_older
from cvrflow.components.study.traffic import Traffic
from cvrflow.flows.promote import publish
from cvrflow.flows.tasks import opaque, uncached_task
from cvrflow.infra.progress import log
from cvrflow.infra.settings import Settings
from cvrflow.registry.champions import Registry
from cvrflow.registry.entries import CHALLENGER, CHAMPION, Version

refit = uncached_task("refit on the newest rows")(fit_newest)
compare = uncached_task("compare with the champion")(check_refit)


@dataclass(frozen=True)
class Candidate:
    """A recipe that may become the champion of some traffic, and its record."""

    settings: Settings
    dataset: str
    traffic: Traffic
    recipe: Recipe
    figures: Figures
    study_run: str | None

    @property
    def kind(self) -> tuple[Recipe, str]:
        """As its model's card will have it."""
        return self.recipe, self.traffic.basis

    def fit(self, verdict: Verdict) -> tuple[Model, ModelCard]:
        seed = self.settings.seed
        return refit(self.dataset, opaque(self.traffic), self.recipe, seed, self.figures, verdict, self.study_run)


def runnable_recipe(settings: Settings, champion: Version | None) -> Recipe | None:
    """The champion's recipe, unless it names code that only the registry vouches for."""
    if not (champion and champion.is_ours):
        return None
    if strangers := make_plan(settings.preset, settings.matrix, None).strangers(champion.card.recipe, settings.trusted):
        log.warning("The recipe of %s is not run: `trusted` does not list %s.", champion, ", ".join(strangers))
        return None
    return champion.card.recipe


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
    if promote:
        Registry(settings).note_traffic(
            dataset, traffic.name, traffic.rate, traffic.rows.schema, traffic.knows_true_rate
        )
    if recipe is None:
        return unchanged(champion, verdict.reason)
    candidate = Candidate(settings, dataset, traffic, recipe, contest.figures(recipe), study_run)
    if not verdict.passed:
        standing = unchanged(champion, verdict.reason)
    elif not promote:
        standing = unchanged(champion, f"a study promotes nothing; the winner passes the gate: {verdict.reason}")
    elif champion:
        standing = _succeed(candidate, verdict, champion, contest)
    else:
        standing = _crown(candidate, verdict, None, _displacing(candidate))
    if settings.preset == "deep" and not standing.importance:  # paper 2's Figure 2
        standing = replace(standing, importance=candidate.fit(verdict)[1].importance, fits=standing.fits + 1)
    return standing


def refresh(candidate: Candidate, champion: Version, why: str = "") -> Standing:
    """Refit the champion's own recipe, if there are newer rows and the result is no worse."""
    traffic, card = candidate.traffic, champion.card
    try:
        sitting = Registry(candidate.settings).load(champion)
    except CvrflowError as error:
        log.warning("%s", error)
        return _crown(candidate, Verdict(True, f"{why}refitted"), champion, f"{champion} does not load to be compared")
    if first_unseen(traffic, card) == len(traffic.rows):
        standing = unchanged(champion, "the champion's recipe stays, and there are no newer rows to refit it on")
        return replace(standing, importance=card.importance)
    if waiting := _already_waiting(candidate):
        return waiting
    verdict = compare(opaque(traffic), card, opaque(sitting), candidate.settings.seed)
    if not verdict.passed:
        return replace(unchanged(champion, f"the refit is held back: {verdict.reason}"), fits=1)
    standing = _crown(candidate, Verdict(True, f"{why}refitted, and {verdict.reason}"), champion)
    return replace(standing, fits=standing.fits + 1)


def unchanged(champion: Version | None, reason: str) -> Standing:
    return Standing(
        promoted=False,
        reason=reason,
        model=champion.name if champion else None,
        version=champion.number if champion else None,
    )


def waiting_challenger(settings: Settings, dataset: str, traffic: str, doubt: str | None = None) -> Version | None:
    """The version that a person has yet to decide on."""
    registry = Registry(settings)
    entry = registry.entry(dataset, traffic)
    if not entry or CHALLENGER not in entry.aliases or not (doubt or entry.paused or settings.promotion == "manual"):
        return None
    waiting = registry.version(entry.name, entry.aliases[CHALLENGER])
    return waiting if waiting.is_ours else None


def _succeed(candidate: Candidate, verdict: Verdict, champion: Version, contest: Contest) -> Standing:
    """A winner that could not be measured against the champion only becomes the challenger."""
    if not champion.is_ours:
        return _crown(candidate, verdict, champion, f"{champion} was not registered by cvrflow and cannot be compared")
    traffic, card = candidate.traffic, champion.card
    if card.kind == candidate.kind:
        return refresh(candidate, champion, f"{verdict.reason}; ")
    if is_older(traffic, card):
        return unchanged(champion, "the champion was trained on newer rows than this log has")
    doubt = None
    if options := traffic.left_unstated(card):
        doubt = f"the champion was trained with {' and '.join(options)}, which this run was not given"
    elif card.basis != traffic.basis:
        verdict = Verdict(True, f"{verdict.reason}; it replaces a champion with other columns, true rate or horizon")
    elif not contest.final_cells(card.recipe):
        doubt = "the champion's recipe could not be tested, so the winner was not compared with it"
    return _crown(candidate, verdict, champion, doubt)


def _displacing(candidate: Candidate) -> str | None:
    """One champion for all traffic would take over from those of the dataset's traffic types."""
    entries = Registry(candidate.settings).entries(candidate.dataset)
    columns = [entry.traffic.column for entry in entries if CHAMPION in entry.aliases]
    if columns and not candidate.traffic.rows.schema.traffic:
        return f"the champions were trained with --traffic {columns[0]}, which this run was not given"
    return None


def _already_waiting(candidate: Candidate, doubt: str | None = None) -> Standing | None:
    traffic = candidate.traffic
    waiting = waiting_challenger(candidate.settings, candidate.dataset, traffic.name, doubt)
    if waiting and waiting.card.kind == candidate.kind and waiting.card.snapshot == traffic.snapshot.digest:
        return unchanged(waiting, f"version {waiting.number} already waits as the challenger for `cvrflow promote`")
    return None


def _crown(candidate: Candidate, verdict: Verdict, champion: Version | None, doubt: str | None = None) -> Standing:
    if standing := _already_waiting(candidate, doubt):
        return standing
    model, card = candidate.fit(verdict)
    if not card.verdict.passed:
        return unchanged(champion, card.verdict.reason)
    sitting = champion.number if champion else None
    published = publish(opaque(candidate.settings), opaque(model), opaque(card), sitting, doubt)
    return Standing(
        promoted=published.promoted,
        reason=published.reason,
        model=published.model,
        version=published.version or sitting,
        importance=card.importance,
        fits=1,
    )
