"""Base classes of methods that have several stages or rounds."""

from typing import Any, ClassVar

from geoshift.methods import Method, Stage
from geoshift.methods.baselines.source_only import SourceOnly


def extract_options(options: Method.Options, method: type[Method]) -> Any:
    """Return a `method.Options` with the values of the fields that `options` also has."""
    return method.Options(**options.model_dump(include=set(method.Options.model_fields)))


class WarmStartMethod(Method):
    """A method that first trains `warm_up_method` for `options.warm_up` of the budget."""

    warm_up_method: ClassVar[type[Method]] = SourceOnly

    @classmethod
    def stages(cls, options: Any) -> list[Stage]:
        warm_up_stage = Stage(
            cls.warm_up_method, extract_options(options, cls.warm_up_method), options.warm_up
        )
        return [warm_up_stage, Stage(cls, options, 1 - options.warm_up)]


class RoundBasedMethod(Method):
    """A method whose `refresh` runs `options.rounds` times."""

    @property
    def rounds(self) -> int:
        return int(self.options.rounds)
