"""The config's [validation] section."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from cvrflow.components.durations import seconds

Share = Annotated[float, Meta(ge=0, le=1)]
Factor = Annotated[float, Meta(gt=1)]
Bounds = tuple[Share, Share]


class ValidationSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    min_rows: Annotated[int, Meta(ge=1)] = 1
    sales_ratio: Bounds | dict[str, Bounds] | None = None  # takes the place of the last good snapshot's
    max_fall: Factor = 3.0  # how many times the sales ratio may fall, beyond chance
    max_rise: Factor = 5.0
    max_empty: Share | dict[str, Share] | None = None
    max_unseen: Share | None = None
    max_gap: str | None = None
    max_repeated_ids: Share = 0.0
    max_early_sales: Share = 0.0  # sales that precede their click
    expectations: tuple[dict[str, Any], ...] = ()  # Great Expectations' `type` with its arguments

    def __post_init__(self) -> None:
        if self.max_gap:
            seconds(self.max_gap)
        ratios = self.sales_ratio.values() if isinstance(self.sales_ratio, dict) else [self.sales_ratio or (0, 1)]
        if any(low > high for low, high in ratios):
            raise ValueError("`sales_ratio` is [lowest, highest]")
        if not all(isinstance(expectation.get("type"), str) for expectation in self.expectations):
            raise ValueError('each of `expectations` needs a `type`, such as "expect_column_values_to_not_be_null"')

    def bounds(self, traffic: str) -> Bounds | None:
        return self.sales_ratio.get(traffic) if isinstance(self.sales_ratio, dict) else self.sales_ratio
