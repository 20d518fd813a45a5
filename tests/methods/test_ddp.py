"""Training and evaluation with two processes (gloo) must match a single process."""

import ddp_fixtures
import dense_tasks
import method_matrix
import numpy as np
import pytest
import setting_fixtures
import synthetic_tasks
import torch
import yaml

import geoshift
from geoshift.methods import Family, Need
from geoshift.methods.registry import load_method

pytestmark = [pytest.mark.system, pytest.mark.usefixtures("_single_thread")]


OTHER_SETTING_FAMILIES = {Family.ACTIVE, Family.OPEN_SET, Family.MULTI_DOMAIN}
# One method for each way in which a loss can couple the rows of a batch.
QUICK_METHODS = [
    "deep-coral",
    "mcc",
    "mcd",
    "dann",
    "cbst",
    "cyclegan",
    "tent",
    "dsan",
    "mstn",
    "atdoc",
    "can",
]


@pytest.mark.parametrize("scope", method_matrix.SCOPES)
def test_two_ranks_match_single_process_gradients_and_stay_in_sync(scope, scenes, tmp_path):
    cases = {}
    for name in (
        synthetic_tasks.list_methods_for_kind("classification") if scope == "all" else QUICK_METHODS
    ):
        track = "frozen" if Need.VECTORS in load_method(name).card.needs else "finetune"
        # A batch size of 7 does not divide evenly between the ranks.
        for batch_norm, batch_size in ("frozen", 8), ("joint", 7):
            settings = {"track.batch_norm": batch_norm, "track.batch": batch_size}
            # With frozen BatchNorm, the activations of a random network are unbounded.
            settings["track.optimizer.lr"] = 0.002
            cases[name, batch_norm] = {"methods": [name], "track": track, "settings": settings}
    cases["cyclegan", "one row"] = cases["cyclegan", "joint"] | {
        "settings": {"track.translator.batch": 1}
    }
    cases["ungathered", "frozen"] = {
        "methods": [ddp_fixtures.UngatheredDANN],
        "track": "frozen",
        "settings": {"track.iterations": 1},
    }
    cases = {key: {"task": scenes, **case} for key, case in cases.items()}
    for name, setting in setting_fixtures.SETTING_METHODS.items():
        if scope == "all" or name in ("sta", "m3sda", "shot", "soda2"):
            task = setting_fixtures.write_setting_task(tmp_path / name, setting)
            cases[name, setting] = {"task": task, "methods": [name], "track": "finetune"}
    for kind in dense_tasks.KINDS:
        task = dense_tasks.write_dense_task(tmp_path / kind, kind, with_nodata=True)
        kind_methods = method_matrix.list_methods_in_scope(kind, "quick") if scope == "all" else []
        for name in sorted(
            {"dann", "mcc", "cbst", *kind_methods}
            & set(synthetic_tasks.list_methods_for_kind(kind))
        ):
            cases[name, kind] = {"task": task, "methods": [name]}

    torch.multiprocessing.spawn(ddp_fixtures.run_rank, (cases, tmp_path), nprocs=2)
    rank0, rank1 = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    matching, mismatching = set(), set()
    for key, (gradients, used_rng, _) in ddp_fixtures.train_cases(cases).items():
        torch.testing.assert_close(rank0[key][2], rank1[key][2], rtol=0, atol=0, equal_nan=True)
        # A translator also uses random numbers, although it may be loaded from the cache.
        used_rng = used_rng or (
            key[0] != "ungathered" and Need.TRANSLATOR in load_method(key[0]).card.needs
        )
        if len(gradients) and len(rank0[key][0]) and not used_rng:  # the seed depends on the rank
            # Synchronized BatchNorm statistics round differently, which flips a few ReLUs.
            tolerance = 1e-3 if key[1] == "frozen" else 2e-2
            is_close = (rank0[key][0] - gradients).norm() < tolerance * gradients.norm()
            (matching if is_close else mismatching).add(key)
    assert mismatching == {("ungathered", "frozen")}
    assert matching >= {
        (name, batch_norm)
        for name in ("deep-coral", "mcc", "mcd", "dsan")
        for batch_norm in ("frozen", "joint")
    }
    assert matching >= {("dann", "dehazing"), ("mcc", "segmentation"), ("mcc", "change")}


def test_two_rank_evaluation_matches_single_process_for_each_family_and_kind(scenes, tmp_path):
    methods = ["source-only", "rhm", "dann", "cbst", "jprnet", "coral", "tent"]
    families = {load_method(name).card.family for name in methods}
    assert families == set(Family) - OTHER_SETTING_FAMILIES
    suite_tasks = [{"task": str(scenes), "methods": methods}]
    for kind in dense_tasks.KINDS:
        task = synthetic_tasks.edit_yaml(
            dense_tasks.write_dense_task(tmp_path / kind, kind),
            lambda content, name=kind: content.update(name=name),
        )
        suite_tasks.append({"task": str(task), "methods": ["dann"]})
    suite = tmp_path / "suite.yaml"
    suite.write_text(yaml.safe_dump({"name": "all", "version": 1, "tasks": suite_tasks}))
    selection = {"suite": suite, "directions": ["north->south"], "seeds": [0], "quiet": True}
    single_records = geoshift.bench(out=tmp_path / "one", **selection)
    ddp_records = geoshift.bench(
        out=tmp_path / "two", devices="cpu,cpu", devices_per_run=2, **selection
    )

    for actual, expected in zip(ddp_records, single_records, strict=True):
        assert (actual.status, actual.environment.hardware[:4]) == ("ok", "2 x ")
        # Each sample is scored exactly once.
        assert actual.statistics.compute_support() == expected.statistics.compute_support()
        # Two ranks sample different proposals and fake images than a single process.
        if actual.board.kind != "detection" and actual.method.name != "jprnet":
            assert actual.score == pytest.approx(expected.score, abs=0.5)
    actual, expected = (
        synthetic_tasks.read_predictions(tmp_path / name / "toy-v1") for name in ("two", "one")
    )
    for key in set(actual) - {("finetune", "jprnet")}:
        np.testing.assert_allclose(actual[key], expected[key], atol=0.01)
