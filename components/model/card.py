"""What is known about a registered model: its data, its figures and the gate's verdict."""

from msgspec import Struct

from cvrflow.components.model.recipe import Recipe


class Figures(Struct, frozen=True, kw_only=True):
    """A recipe's results over test windows. A figure is None where the rows cannot give it."""

    auc: float | None = None  # pairs are counted within each window
    auc_interval: tuple[float, float] | None = None  # 95%
    median_auc: float | None = None  # the Wilcoxon pseudo-median over windows
    log_loss: float | None = None
    normalized_entropy: float | None = None
    calibration: float | None = None  # predicted over observed sales
    top_tenth: float | None = None  # the share of sales in each window's best-scored tenth of clicks
    seconds: float = 0.0  # per window, as a pseudo-median
    windows: int = 0
    rows: int = 0
    sales: int = 0


class Verdict(Struct, frozen=True):
    passed: bool
    reason: str


class ModelCard(Struct, frozen=True, kw_only=True):
    dataset: str
    traffic: str
    recipe: Recipe
    snapshot: str  # its digest
    basis: str = ""  # a hash of the target, features, true rate and horizon that its scores rest on
    true_rate: float | None = None  # this and the horizon as they were stated, if they were
    horizon: float | None = None
    ignored: tuple[str, ...] = ()  # the columns that the user left out
    seed: int
    simulated: bool
    rows: int  # trained on
    sales: int
    rate: float  # the true rate of the training rows
    trained_from: float  # as Rows.time
    trained_until: float
    opening: str = ""  # tells one log without times from another
    unseen: float = 0.0  # the share of new levels that is usual soon after training
    figures: Figures
    verdict: Verdict
    importance: dict[str, float] = {}  # each feature's share; they add up to 1
    study_run: str | None = None  # the MLflow run that holds the evidence

    @property
    def kind(self) -> tuple[Recipe, str]:
        """Equal for a model and its refits."""
        return self.recipe, self.basis
