"""Methods that a YAML file composes from the stages of other methods."""

import copyreg
from abc import ABCMeta
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from geoshift.methods.base import Method
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.blocks.estimators import EstimatorHead
from geoshift.methods.card import Card
from geoshift.methods.stage import Stage
from geoshift.tasks.config.chain_file import ChainFile, ChainStage
from geoshift.tasks.config.families import Family, Fidelity
from geoshift.tasks.config.loader import read_yaml
from geoshift.tasks.config.needs import Need
from geoshift.tasks.config.settings import SETTINGS
from geoshift.tasks.core.errors import GeoshiftError, validate_model

MethodClasses = tuple[type[Method], ...]


class _ChainMeta(ABCMeta):
    """Metaclass of the classes that are built from chain files.

    They cannot be imported by name, so pickle rebuilds them in a worker from the file's content.
    """


class Chain(Method):
    """Base class of a chain. `members` has the method class of each entry of `file.stages`."""

    file: ClassVar[ChainFile]
    members: ClassVar[MethodClasses]

    @classmethod
    def stages(cls, options: Any) -> list[Stage]:
        return expand_chain(cls.file, cls.members)


def load_chain(path: Path, load_member: Callable[[str], type[Method]]) -> type[Method]:
    """Return the method class of the chain file at `path`. `load_member` resolves method names."""
    if not path.is_file():
        raise GeoshiftError(f"The chain file {path} does not exist.")
    file = validate_model(ChainFile, read_yaml(path), str(path))
    try:
        members: Any = tuple(load_member(entry.method) for entry in file.stages)
        return _build_chain_class(file.model_dump_json(), members)
    except GeoshiftError as error:
        raise GeoshiftError(f"{path}: {error}") from None


def expand_chain(file: ChainFile, members: MethodClasses) -> list[Stage]:
    """Concatenate the stages of `members`.

    The stages that train the network are rescaled to their member's `share` of the budget.
    Members without a `share` divide the remainder equally.
    """
    member_stages: list[list[Stage]] = []
    shares = []
    for entry, member in zip(file.stages, members, strict=True):
        stages = _get_link_stages(
            entry,
            member,
            is_trained=any(map(_sum_network_shares, member_stages)),
            is_last=len(member_stages) + 1 == len(members),
        )
        if entry.share is not None and bool(entry.share) != bool(_sum_network_shares(stages)):
            raise GeoshiftError(
                f"{entry.method} cannot use a share of {entry.share:g}. Remove its `share`."
            )
        member_stages.append(stages)
        shares.append(entry.share if _sum_network_shares(stages) else 0)

    allocated, unset_count = sum(filter(None, shares)), shares.count(None)
    if allocated > 1 + 1e-9 or (allocated > 1 - 1e-9) == bool(unset_count):
        raise GeoshiftError(
            f"The `share` values add up to {allocated:g}. Make them add up to 1, or leave some of "
            "the budget for the stages without a `share`."
        )
    scales = [(1 - allocated) / unset_count if share is None else share for share in shares]
    return [
        replace(stage, share=stage.share * scale / _sum_network_shares(stages))
        if _sum_network_shares([stage])
        else stage
        for stages, scale in zip(member_stages, scales, strict=True)
        for stage in stages
    ]


def _get_link_stages(
    entry: ChainStage, member: type[Method], is_trained: bool, is_last: bool
) -> list[Stage]:
    """Return the stages of `member`, without those that the rest of the chain replaces.

    Args:
        is_trained: Whether an earlier member trains the network.
        is_last: Whether `member` ends the chain.
    """
    stages = member.stages(
        validate_model(member.Options, entry.options, f"Option of {entry.method}")
    )
    if not _sum_network_shares(stages):
        raise GeoshiftError(
            f"{entry.method} uses no network, so it would discard the chain's network."
        )
    if issubclass(stages[-1].method, EstimatorHead) or Need.SHOTS in member.card.needs:
        raise GeoshiftError(f"{entry.method} fits a head of its own, so it cannot be in a chain.")
    if not (is_last or (stages[-1].share and stages[-1].method.traits.exports_network)):
        raise GeoshiftError(f"{entry.method} adapts at prediction time, so it must come last.")
    if (
        is_trained
        and stages[0].method is SourceOnly
        and stages[1:]
        and "warm_up" not in entry.options
    ):
        stages = stages[1:]  # the earlier members replace its warm-up stage
    *earlier_stages, last_stage = stages
    if (
        earlier_stages
        and earlier_stages[-1].translates
        and last_stage.method is SourceOnly
        and not (is_last or entry.share)
    ):
        stages = earlier_stages  # the later members train on its translated source
    return stages


def _sum_network_shares(stages: list[Stage]) -> float:
    return sum(stage.share for stage in stages if stage.method.traits.trains_network)


@cache
def _build_chain_class(file_json: str, members: MethodClasses) -> type[Method]:
    file, cards = ChainFile.model_validate_json(file_json), [member.card for member in members]
    chain_card = Card(
        name=file.name,
        paper="none",
        family=Family.HYBRID,
        needs={need for card in cards for need in card.needs},
        settings={
            setting
            for setting in set.intersection(*(card.supported_settings for card in cards))
            if SETTINGS[setting].keeps_source
        },
        fidelity=Fidelity(file.combine_fidelities([card.fidelity for card in cards])),
        departures=file.stage_description,
        tuned_on={task for card in cards for task in card.tuned_on},
        revision=file.compute_revision(card.revision for card in cards),
    )
    if Need.TARGET_LABELS in chain_card.needs:
        raise GeoshiftError("`stages` cannot include a method that reads target labels.")
    if not chain_card.kinds:
        raise GeoshiftError(
            "No kind of task supports all the methods in `stages`. See `geoshift methods`."
        )
    translator_share = sum(
        stage.share
        for stage in expand_chain(file, members)
        if not stage.method.traits.trains_network
    )
    if translator_share > 1:
        raise GeoshiftError(
            f"A chain has the budget for one learnt translator, but `stages` needs "
            f"{translator_share:g} times that."
        )
    namespace = {"card": chain_card, "file": file, "members": members, "__doc__": file.summary}
    chain_class: Any = _ChainMeta(file.name, (Chain,), namespace | {"__module__": __name__})
    method: type[Method] = chain_class
    return method


def _reduce_chain_class(chain: Any) -> Any:
    return _build_chain_class, (chain.file.model_dump_json(), chain.members)


copyreg.pickle(_ChainMeta, _reduce_chain_class)
