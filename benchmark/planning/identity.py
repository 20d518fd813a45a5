"""Compute the identity of a run: the hashes of everything that can change its score."""

from collections.abc import Sequence
from typing import Any

from geoshift.benchmark.planning.run import CodeIdentity, Run
from geoshift.benchmark.runtime.code_hash import (
    check_unedited,
    clear_hashes,
    hash_code,
    hash_harness,
)
from geoshift.methods.chains import Chain
from geoshift.tasks.config.track import HUB_PREFIX
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.networks.backbones import (
    clear_weight_hashes,
    hash_pretrained_weights,
    list_user_factories,
)


def identify_code(run: Run) -> CodeIdentity:
    """Hash the code of `run` as this process has loaded it."""
    method, harness = run.method, hash_harness(run.board.task.kind)
    defaults = method.Options().model_dump(mode="json")
    if issubclass(method, Chain):
        method_hash = method.file.compute_hash(hash_code(Chain, *method.members))
        defaults = {"stages": [stage.model_dump(mode="json") for stage in method.file.stages]}
    else:
        method_hash = hash_code(*_get_classes(run))
    track, definitions = run.track, _list_user_definitions(run)
    if definitions or track.uses_checkpoint_file or track.backbone.startswith(HUB_PREFIX):
        weights_hash = hash_pretrained_weights(track, run.board.task.band_names)
        names = [definition.__qualname__ for definition in definitions]
        harness = compute_digest(harness, hash_code(*definitions), names, weights_hash)
    return CodeIdentity(method_hash, harness, defaults)


def identify_all(runs: Sequence[Run]) -> list[CodeIdentity]:
    """Identify each run's code, and raise if its files differ from what this process has loaded."""
    clear_hashes()
    clear_weight_hashes()
    identities: dict[tuple[Any, ...], CodeIdentity] = {}
    keys = [(run.method, id(run.track), id(run.options)) for run in runs]
    definitions_by_kind: dict[str, set[Any]] = {}
    for key, run in zip(keys, runs, strict=True):
        if key not in identities:
            identities[key] = identify_code(run)
            definitions = [*_get_classes(run), *_list_user_definitions(run)]
            definitions_by_kind.setdefault(run.board.task.kind, set()).update(definitions)
    for kind, kind_definitions in definitions_by_kind.items():
        check_unedited(kind, kind_definitions)
    return [identities[key] for key in keys]


def _list_user_definitions(run: Run) -> list[Any]:
    definitions = run.board.task.import_user_code(run.track)
    return list(dict.fromkeys([*definitions, *list_user_factories(run.track)]))


def _get_classes(run: Run) -> list[Any]:
    return [run.method, *(stage.method for stage in run.method.stages(run.options))]
