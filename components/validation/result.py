"""What validation found."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

Status = Literal["passed", "warning", "failed"]


class Check(Struct, frozen=True, kw_only=True):
    name: str
    expectation: str  # Great Expectations' name for it
    status: Status
    observed: str
    acceptable: bool = False  # a shift that `validate --accept` can take as the new baseline

    def __str__(self) -> str:
        return f"{self.name} ({self.expectation}): {self.observed}"


class ValidationResult(Struct, frozen=True, kw_only=True):
    success: bool
    rows: int
    sales: int
    failures: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    accepted: tuple[str, ...] = ()  # failures that were taken as the new baseline
    dataset: str = ""

    @classmethod
    def of(cls, checks: Sequence[Check], rows: int, sales: int, dataset: str) -> "ValidationResult":
        failures = tuple(str(check) for check in checks if check.status == "failed")
        warnings = tuple(str(check) for check in checks if check.status == "warning")
        return cls(
            success=not failures,
            rows=rows,
            sales=sales,
            failures=failures,
            warnings=warnings,
            checks=tuple(checks),
            dataset=dataset,
        )

    @property
    def acceptable(self) -> bool:
        failed = [check for check in self.checks if check.status == "failed"]
        return bool(failed) and all(check.acceptable for check in failed)

    @property
    def verdict(self) -> str:
        """The failures, with what to do about them."""
        remedy = (
            "\nIf the change is real, run `cvrflow validate --accept` on the same data and dataset to make it the "
            "new baseline. If this is another log altogether, give it its own name with --dataset."
        )
        listed = "".join(f"\n- {failure}" for failure in self.failures)
        return f'Dataset "{self.dataset}" failed validation:{listed}{remedy * self.acceptable}'
