"""How a log was read, in words."""

from cvrflow.components.data.names import listed
from cvrflow.components.data.snapshot import Snapshot


def describe(snapshot: Snapshot) -> list[str]:
    schema = snapshot.schema
    roles = {
        "Target": schema.target,
        "Time": schema.time or "the order of the rows",
        "Traffic": schema.traffic and f"{schema.traffic} ({listed(snapshot.traffic, most=8)})",
        "Sale time": schema.sale_time,
        "Id": schema.id,
        "Categories": ", ".join(schema.categories),
        "Numbers": ", ".join(schema.numbers),
    }
    reasons: dict[str, list[str]] = {}
    for name, reason in schema.excluded.items():
        reasons.setdefault(reason, []).append(name)
    return [
        f"{snapshot.rows:,} {'simulated ' * snapshot.simulated}rows with {snapshot.sales:,} sales.",
        *(f"  {role + ':':<12}{columns}" for role, columns in roles.items() if columns),
        *(f"  {'Left out:':<12}{', '.join(names)} ({reason})" for reason, names in reasons.items()),
        *snapshot.notes,
    ]
