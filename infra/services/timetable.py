"""What a deployment's run can learn about its own schedule."""

from datetime import UTC, datetime, timedelta
from typing import Any

from prefect import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext

# For a run to end before the next is due, which would otherwise be cancelled.
_HANDOVER_SECONDS = 10


def scheduled_run() -> FlowRun | None:
    """The current run, if a schedule started it, and not a person or an event."""
    run = _current()
    return run if run and run.auto_scheduled else None


def is_backlog(run: FlowRun) -> bool:
    """Whether another run of the deployment has begun since this one was due, and so has done its work."""
    due = (run.expected_start_time or datetime.now(UTC)).isoformat()
    worked = {"type": {"any_": ["RUNNING", "COMPLETED", "FAILED"]}}
    return bool(_siblings(run, {"start_time": {"after_": due}, "state": worked}))


def seconds_until_next_run() -> float | None:
    now = datetime.now(UTC)
    # One that is due sooner will be cancelled for overlapping this one, which must then cover its time too.
    soonest = now + timedelta(seconds=2 * _HANDOVER_SECONDS)
    coming = {"next_scheduled_start_time": {"after_": soonest.isoformat()}, "state": {"type": {"any_": ["SCHEDULED"]}}}
    run = _current()
    for following in _siblings(run, coming) if run else []:
        span = (datetime.fromisoformat(following["next_scheduled_start_time"]) - now).total_seconds()
        return span - _HANDOVER_SECONDS
    return None


def _current() -> FlowRun | None:
    context = FlowRunContext.get()
    return context.flow_run if context and context.flow_run and context.flow_run.deployment_id else None


def _siblings(run: FlowRun, conditions: dict[str, Any]) -> list[dict[str, Any]]:
    """The soonest other run of the same deployment that meets the conditions, if there is one."""
    same = {"deployment_id": {"any_": [str(run.deployment_id)]}, "id": {"not_any_": [str(run.id)]}}
    query = {"flow_runs": same | conditions, "sort": "NEXT_SCHEDULED_START_TIME_ASC", "limit": 1}
    with get_client(sync_client=True) as client:
        return list(client.request("POST", "/flow_runs/filter", json=query).json())
