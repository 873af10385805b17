"""The demo's data: one more simulated day each time."""

from msgspec import structs

from cvrflow.infra.dsp.collecting import collect
from cvrflow.infra.dsp.recording import Collected
from cvrflow.infra.dsp.simulator import Simulator, paged
from cvrflow.infra.dsp.world import HOUR, Scenario, World
from cvrflow.infra.mongo.store import EventStore, connected
from cvrflow.infra.settings import DEMO_DATASET, Settings


def sample_demo(uri: str, settings: Settings, hours: int = 24) -> Collected:
    """The market is always the same one, so that a later sample continues an earlier one."""
    world = World(Scenario())
    with connected(uri) as client:
        periods = EventStore(client, DEMO_DATASET, settings.store).periods()
    reached = max([world.start, *(period.end for period in periods if period.stream == "redirects")])
    until = world.start + (round((reached - world.start) / HOUR) + hours) * HOUR
    with Simulator(world, lambda: until).serving() as url:
        # None of the user's settings apply: least of all the token of a real DSP.
        own = Settings(home=settings.home, store=settings.store, dsp=structs.replace(paged(url), token_variable=""))
        return collect(uri, own, DEMO_DATASET, expected=hours * world.scenario.clicks_per_hour)
