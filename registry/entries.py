"""What the registry holds: one entry per dataset and traffic type, and its numbered versions."""

from dataclasses import dataclass
from functools import cached_property

import msgspec
from msgspec import Struct

from cvrflow.components.errors import ServiceError
from cvrflow.components.model.card import ModelCard
from cvrflow.components.model.state import check_format
from cvrflow.infra.home import safe_name

FORMAT = 1
CHAMPION, CHALLENGER = "champion", "challenger"

FORMAT_TAG = "cvrflow.format"
TRAFFIC_TAG = "cvrflow.traffic"
PAUSED_TAG = "cvrflow.paused"
CARD_TAG = "cvrflow.card"
DIGEST_TAG = "cvrflow.digest"


def model_name(dataset: str, traffic: str) -> str:
    """A safe name holds no dot, so different pairs get different names.

    >>> model_name("clicks", "BEST")
    'clicks.BEST'
    """
    return f"{safe_name(dataset)}.{safe_name(traffic)}"


class Traffic(Struct, frozen=True):
    """A known traffic type."""

    dataset: str
    name: str
    column: str | None  # where a click says its traffic type
    rate: float  # what it scores without a champion
    is_true: bool  # that rate was stated, or came from the DSP's totals
    noted: float  # seconds since 1970


@dataclass(frozen=True)
class Entry:
    """A registered model."""

    name: str
    tags: dict[str, str]
    aliases: dict[str, int]

    @cached_property
    def traffic(self) -> Traffic:
        check_format(f"The registered model {self.name}", int(self.tags[FORMAT_TAG]), FORMAT)
        return msgspec.json.decode(self.tags[TRAFFIC_TAG], type=Traffic)

    @property
    def paused(self) -> str | None:
        """Why automatic promotion is paused, if it is."""
        return self.tags.get(PAUSED_TAG)


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    created: float  # seconds since 1970
    tags: dict[str, str]

    def __str__(self) -> str:
        return f"{self.name} version {self.number}"

    @property
    def is_ours(self) -> bool:
        return CARD_TAG in self.tags and DIGEST_TAG in self.tags

    @cached_property
    def card(self) -> ModelCard:
        return msgspec.json.decode(self._tag(CARD_TAG), type=ModelCard)

    @property
    def digest(self) -> str:
        """Of the saved model."""
        return self._tag(DIGEST_TAG)

    def _tag(self, key: str) -> str:
        if not self.is_ours:
            raise ServiceError(f"{self} was not registered by cvrflow. Choose another with `cvrflow promote`.")
        check_format(str(self), int(self.tags.get(FORMAT_TAG, FORMAT)), FORMAT)
        return self.tags[key]
