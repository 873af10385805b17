"""Features by the groups of paper 2's Table 5."""

from collections.abc import Iterable, Sequence

from cvrflow.components.model.protocols import Context

OWN_COLUMNS = "log"


def feature_groups(contexts: Sequence[Context], features: Iterable[str]) -> dict[str, str]:
    """Each feature's group: ad, user, time, geography or weather, or "log" for a column that the log came with.

    >>> feature_groups((), ["site"])
    {'site': 'log'}
    """
    derived = {name: group for context in contexts for name, group in context.gives.items()}
    return {name: derived.get(name, OWN_COLUMNS) for name in features}
