"""A model card as people read it in MLflow's UI."""

import re
from datetime import UTC, datetime

from cvrflow.components.model.card import ModelCard

_LONGEST = 5000  # MLflow's limit for a description
_FEATURES = 20


def card_markdown(card: ModelCard, timed: bool) -> str:
    """`timed` says whether the log had times, or only an order."""
    figures = card.figures
    interval = " (95%: {:.4f} to {:.4f})".format(*figures.auc_interval) if figures.auc_interval else ""
    span = (_moment(time) if timed else f"row {time + 1:,.0f}" for time in (card.trained_from, card.trained_until))
    leading = sorted(card.importance.items(), key=lambda item: -item[1])[:_FEATURES]
    lines = [
        f"**Conversion model** for dataset {_plain(card.dataset)}, traffic type {_plain(card.traffic)}"
        + (", trained on **simulated** clicks" if card.simulated else ""),
        "",
        f"- **Recipe:** {_plain(card.recipe)}",
        f"- **Data:** {card.rows:,} clicks with {card.sales:,} sales, {' to '.join(span)}; true rate {card.rate:.4%}",
        f"- **Lineage:** snapshot {card.snapshot}, seed {card.seed}"
        + (f", study run {card.study_run}" if card.study_run else ""),
        f"- **Gate:** {'passed' if card.verdict.passed else 'not passed'}: {_plain(card.verdict.reason, 600)}",
        f"- **Tested on:** {figures.rows:,} clicks with {figures.sales:,} sales in {figures.windows} windows",
        f"- **AUC:** {_figure(figures.auc)}{interval}",
        f"- **Normalized entropy:** {_figure(figures.normalized_entropy)}",
        f"- **Predicted over observed sales:** {_figure(figures.calibration)}",
        "- **Feature importance:** "
        + (", ".join(f"{_plain(name, 60)} {share:.1%}" for name, share in leading) or "not measured"),
    ]
    return "\n".join(lines)[:_LONGEST]


def _plain(value: object, longest: int = 300) -> str:
    """Users' text as a code span, where Markdown and HTML mean nothing."""
    return "`" + re.sub(r"\s+", " ", str(value)).replace("`", "'")[:longest] + "`"


def _figure(value: float | None) -> str:
    return "not known" if value is None else f"{value:.4f}"


def _moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC"
