"""The metadata of a method, and the declaration of its searchable options."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from geoshift.tasks.config.families import Family, Fidelity
from geoshift.tasks.config.needs import Need, get_supported_needs, list_supporting_kinds
from geoshift.tasks.config.settings import SETTINGS
from geoshift.tasks.config.task import Task
from geoshift.tasks.config.track import Track

ESTIMATOR_FAMILIES = Family.CLASSICAL, Family.ACTIVE


@dataclass(frozen=True, kw_only=True)
class Card:
    """A method's name, provenance and requirements."""

    name: str
    paper: str
    family: Family
    needs: Set[Need] = frozenset()
    settings: Set[str] = frozenset({"closed"})
    shallow: bool = False  # supports tracks with a `classifier`; implied by `ESTIMATOR_FAMILIES`
    fidelity: Fidelity = Fidelity.FROM_PAPER
    departures: str = ""  # from the paper, other than the track's network, optimizer and budget
    revision: int = 1  # increment with any change that can affect a score
    tuned_on: Set[str] = frozenset()  # the tasks whose dev splits were used to choose its defaults

    def __post_init__(self) -> None:
        object.__setattr__(self, "fidelity", Fidelity(self.fidelity).resolve(self.paper))

    @property
    def supported_settings(self) -> set[str]:
        """The declared `settings`, and those that "closed" implies.

        A closed-set method runs in every setting that provides both domains. Multiple sources or
        targets are pooled.
        """
        implied = [name for name, spec in SETTINGS.items() if spec.supports_closed_set]
        return {*self.settings, *(implied if "closed" in self.settings else ())}

    @property
    def kinds(self) -> list[str]:
        """The task kinds that can satisfy `needs`."""
        return list_supporting_kinds(self.needs)

    def find_incompatibility(self, task: Task, track: Track) -> str | None:
        """Return the reason why the method cannot run on `task` and `track`, or None if it can."""
        if task.setting not in self.supported_settings:
            return f"it does not serve the {task.setting} setting"
        if missing := self.needs - get_supported_needs(task, track):
            return f"it needs {' and '.join(sorted(missing))}"
        if track.classifier and not (self.shallow or self.family in ESTIMATOR_FAMILIES):
            return "it needs a network to train"
        return None


def option(default: float, search: tuple[float, float], **limits: Any) -> Any:
    """Declare a numeric field of `Options`.

    Args:
        search: The (low, high) range that a hyperparameter search samples from.
        limits: Constraints for `pydantic.Field`, such as `lt=1`. `ge` defaults to 0.
    """
    return Field(default, json_schema_extra={"search": list(search)}, **{"ge": 0, **limits})


def choice(default: str, search: tuple[str, ...]) -> Any:
    """Declare a categorical field of `Options`. A hyperparameter search samples from `search`."""
    return Field(default, json_schema_extra={"search": list(search)})
