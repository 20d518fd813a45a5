"""The stages of a method, their optimizer phases, and the context that the runner provides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor, nn

from geoshift.methods.batch import Batch
from geoshift.methods.pool import LabelledPool, Pool
from geoshift.tasks.config.track import Track
from geoshift.tasks.core.arrays import Ints
from geoshift.tasks.core.schema import Schema
from geoshift.tasks.kinds.base import Kind

if TYPE_CHECKING:
    from geoshift.methods.base import Method

Losses = dict[str, Tensor]
TranslateFunction = Callable[[Tensor], Tensor]


@dataclass(frozen=True, kw_only=True)
class Traits:
    """Flags that control how the runner treats a method's stage.

    A subclass overrides them with `traits = dataclasses.replace(Parent.traits, ...)`.

    Attributes:
        uses_target: If False, the stage receives no target images.
        trains_network: If False, `Stage.share` refers to the translator's budget.
        reads_network: The stage receives the network although it does not train it.
        symmetric: The stage reads no labels and treats both domains identically, so one trained
            stage serves both directions. See `Method.reverse`.
        exports_network: A later stage can use the network without the rest of the method.
        reusable: Other methods start from this stage, so it is cached even when it is the last.
        supports_different_bands: If False, the target is resampled to the source's band count.
        uses_paired_source: `predict` receives the paired source vector followed by the target's.
    """

    uses_target: bool = True
    trains_network: bool = True
    reads_network: bool = False
    symmetric: bool = False
    exports_network: bool = True
    reusable: bool = False
    supports_different_bands: bool = False
    uses_paired_source: bool = False


class Phase(NamedTuple):
    """One optimizer update, which minimizes the sum of `losses` with respect to `modules` only."""

    losses: Callable[[Batch], Losses]
    modules: Sequence[nn.Module]


@dataclass(frozen=True)
class Stage:
    """One stage of a method. The next stage inherits `network`, `translator` and `auxiliary`."""

    method: "type[Method]"
    options: Schema | None = None  # None selects the defaults
    share: float = 1.0  # fraction of the track's iteration budget
    translates: bool = False  # if True, later stages train on the output of its `translate`


@dataclass(frozen=True)
class Context:
    """The data and the configuration that the runner provides to a stage.

    Attributes:
        steps: This stage's iterations within `budget`.
        budget: The total number of iterations, over all stages.
        get_target_indices: Maps iterations to the sorted target indices in their batches.
        shots: Labeled target samples, if the method needs them.
        paired_pools: Coregistered source and target samples, if the method needs them.
        queries: The number of query rounds in the active setting.
        domains: With multiple sources, the domain index of each source sample.
        translate_source: Applies the translations that earlier stages applied to `source`.
    """

    kind: Kind
    track: Track
    source: LabelledPool
    target: Pool | None
    steps: range
    budget: int
    get_target_indices: Callable[[range], Ints]
    shots: LabelledPool | None = None
    paired_pools: tuple[Pool, Pool] | None = None
    queries: int = 0
    domains: Ints | None = None
    translate_source: TranslateFunction | None = None
    seed: int = 0
