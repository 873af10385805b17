"""What a person sees while cvrflow works. Everything goes to standard error."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

log = logging.getLogger("cvrflow")
# Markup is off so that users' text stays text.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.print(record.getMessage(), style="yellow" if record.levelno >= logging.WARNING else None)


_HANDLER = _Handler()


def show_progress(debug: bool = False) -> None:
    """Print cvrflow's log and draw its bars. A program that imports cvrflow gets plain logging instead."""
    log.addHandler(_HANDLER)
    log.setLevel(logging.DEBUG if debug else logging.INFO)
    log.propagate = False


@contextmanager
def bar(description: str, total: float | None) -> Iterator[Callable[..., None]]:
    """A bar with the time left. Yields `update(advance=, completed=, total=, description=)`."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    time_left = TimeRemainingColumn(elapsed_when_finished=True)
    hidden = _HANDLER not in log.handlers
    with Progress(*columns, time_left, console=console, disable=hidden, redirect_stdout=False) as progress:
        task = progress.add_task(description, total=total)
        yield lambda **changes: progress.update(task, **changes)
