"""Matplotlib figures as inline SVG, in the report's look."""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

Axes = Any
Arguments = ParamSpec("Arguments")

COLOURS = ["#1f6feb", "#d9730d", "#2a9d6f", "#a347ba", "#c93c55", "#8a6d1f", "#0f9bb5", "#57606a"]
GREY = "#9aa4af"
_STYLE = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceff2",
    "font.size": 9,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "svg.fonttype": "none",  # text stays text, drawn by the browser's fonts
    "text.parse_math": False,  # a $ in a column's name is not a formula
}


def chart(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, Markup]:
    """Turn a function that draws on axes into one that returns the picture."""

    @wraps(draw)
    def picture(*arguments: Arguments.args, **options: Arguments.kwargs) -> Markup:
        with rc_context(_STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):  # missing glyphs
            figure = Figure(figsize=(5.6, 3.4), layout="constrained")
            axes = figure.subplots()
            draw(axes, *arguments, **options)
            if axes.get_legend_handles_labels()[0]:
                figure.legend(loc="outside lower center", ncols=2)
            text = io.StringIO()
            figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        svg = text.getvalue()
        return Markup(svg[svg.index("<svg") :])  # Matplotlib has escaped the text

    return picture


def clipped(text: str, width: int = 42) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return printable if len(printable) <= width else printable[: width - 1] + "…"
