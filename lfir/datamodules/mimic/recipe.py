"""The options of an extraction."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """Everything besides the files that decides the result; `MimicData` documents the fields."""

    drugs: Mapping[str, str]
    ignored_routes: str
    premixed: str
    step: str
    max_age: Mapping[str, float]
    lab_delay: float
    min_age: int
    min_visits: int
    years: tuple[int, int] | None
    patients: int | None
    seed: int
    doses: Mapping[str, str]

    def column(self, drug: str) -> str:
        """The action column of a class."""
        return f"{'dose' if drug in self.doses else 'order'}_{drug}"

    @property
    def daily(self) -> bool:
        """Whether a step is a day, rather than a visit."""
        return self.step == "day"
