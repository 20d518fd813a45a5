"""Tests of the boards that provide a few target labels, an oracle or co-registered pixels."""

import json
from dataclasses import replace

import golden
import numpy as np
import pytest
import synthetic_tasks

import geoshift
from geoshift.benchmark.data.board_data import BoardDataCache
from geoshift.benchmark.data.domain_store import open_store
from geoshift.benchmark.evaluation.protocol import build_training_inputs
from geoshift.methods import Need
from geoshift.methods.active.random_query import RandomQuery
from geoshift.methods.registry import list_method_names, load_method
from geoshift.tasks.config.loader import load_task

SINGLE_RUN = {"directions": ["north->south"], "seeds": [0], "quiet": True}
TASK_FIELDS_BY_NEED = {
    Need.SHOTS: {"setting": "few-shot", "shots": 3, "own_bands": True},
    Need.ORACLE: {
        "setting": "active",
        "queries": {"rounds": 4, "batch": 20},
        "source_per_class": 15,
    },
    Need.TWINS: {"coregistered": True},
}


def configure_task(cubes, need, classifier="logistic"):
    """Edit the task `cubes` to satisfy `need` on one track of `classifier`, and return it."""
    track = {"mode": "frozen", "backbone": "spectra", "classifier": classifier}
    track["z_scores"] = need != Need.ORACLE  # so that both values are tested
    if need == Need.ORACLE:  # swap two target classes, so that source labels are misleading
        np.save(cubes.parent / "south.npy", np.load(cubes.parent / "south.npy") ** (1 / 0.7))
        synthetic_tasks.edit_yaml(
            cubes, lambda task: task["domains"]["south"]["classes"].update(crop=2, forest=1)
        )
    if need == Need.SHOTS:
        np.save(cubes.parent / "south.npy", np.load(cubes.parent / "south.npy")[..., 1:7])
        synthetic_tasks.edit_yaml(cubes, lambda task: task["domains"]["south"].update(bands=6))
    return synthetic_tasks.edit_yaml(
        cubes, lambda task: task.update(TASK_FIELDS_BY_NEED[need], tracks={classifier: track})
    )


def list_methods_with_need(need):
    return [name for name in list_method_names() if need in load_method(name).card.needs]


@pytest.mark.contract
@pytest.mark.parametrize("need", TASK_FIELDS_BY_NEED)
def test_methods_differ_and_read_no_label_outside_the_training_split(need, cubes, tmp_path):
    task, methods = configure_task(cubes, need), ["source-only", *list_methods_with_need(need)]
    records = geoshift.bench(task=task, methods=methods, out=tmp_path / "before", **SINGLE_RUN)
    assert [record.status for record in records] == ["ok"] * len(methods)
    before = synthetic_tasks.read_predictions(tmp_path / "before")
    assert len({values.tobytes() for values in before.values()}) == len(methods)
    for name in methods[1:]:
        golden.assert_matches(
            name, "classification", "logistic", before["logistic", name][:8, 0], 2e-3
        )

    store = open_store(load_task(task), "south", None, None)
    labels = np.load(task.parent / "south_gt.npy")
    rows = store.get_rows("train") if need != Need.TWINS else []
    train_coordinates = tuple(store.samples.corners[rows].T)
    permuted_labels = np.random.default_rng(0).permuted(labels)
    permuted_labels[train_coordinates] = labels[train_coordinates]
    np.save(task.parent / "south_gt.npy", permuted_labels)
    geoshift.bench(task=task, methods=methods, out=tmp_path / "after", **SINGLE_RUN)
    for file in (tmp_path / "after").rglob("predictions.npz"):
        [original_file] = (tmp_path / "before").rglob(
            f"{file.parts[-3].rpartition('-')[0]}-{'?' * 10}/*/{file.name}"
        )
        actual, expected = (
            dict(zip(arrays["names"], arrays["probabilities"], strict=True))
            for arrays in map(np.load, (file, original_file))
        )
        common_names = actual.keys() & expected.keys()
        assert len(common_names) > 10
        np.testing.assert_allclose(
            [actual[name] for name in common_names],
            [expected[name] for name in common_names],
            atol=1e-6,
        )


def test_only_few_shot_methods_receive_shots_and_native_target_bands(cubes):
    plan = geoshift.plan(
        task=configure_task(cubes, Need.SHOTS),
        methods=["ssma", "tca"],
        **{key: SINGLE_RUN[key] for key in ("directions", "seeds")},
    )
    ssma, tca = (
        build_training_inputs(
            run,
            BoardDataCache(None).get_board_data(run).get_run_stores(run, synthetic_tasks.CPU),
            synthetic_tasks.CPU,
        )
        for run in plan.runs
    )
    assert ssma.shots.get_labels().bincount().tolist() == [3, 3, 3]
    assert (ssma.target.numpy().shape[1], tca.target.numpy().shape[1], tca.shots) == (6, 10, None)
    assert tca.target.numpy().mean() == pytest.approx(ssma.target.numpy().mean())
    assert geoshift.check_data(cubes, sheet=cubes.with_name("sheet.png")).problems == []


def test_active_score_is_area_under_learning_curve(cubes, tmp_path):
    records = geoshift.bench(
        task=configure_task(cubes, Need.ORACLE),
        methods=["source-only", "tradaboost"],
        out=tmp_path / "runs",
        quiet=True,
    )
    file = next((tmp_path / "runs").rglob("tradaboost-*/north-to-south-seed0-test/analysis.json"))
    points = json.loads(file.read_text())["learning_curve"]
    assert [point["labels"] for point in points] == [0, 20, 40, 60, 80]
    assert points[0]["score"] == records[0].score < points[-1]["score"]
    assert records[6].score == pytest.approx(np.trapezoid([point["score"] for point in points]) / 4)
    assert all(row.rank and row.gain_interval for row in geoshift.tabulate(records)[0].rows)


class OverBudgetQuery(RandomQuery):
    """Queries one sample more than the budget allows."""

    card = replace(RandomQuery.card, name="greedy")

    def query(self, candidates, count):
        return np.arange(count + 1)


def test_query_budget_is_enforced(cubes, tmp_path):
    [record] = geoshift.bench(
        task=configure_task(cubes, Need.ORACLE),
        methods=[OverBudgetQuery],
        out=tmp_path,
        **SINGLE_RUN,
    )
    assert (record.status, "20 different samples at most" in record.cause) == ("failed", True)
    synthetic_tasks.edit_yaml(
        cubes, lambda task: task.update(version=2, queries={"rounds": 100, "batch": 100})
    )
    with pytest.raises(geoshift.GeoshiftError, match="asks for more than"):
        geoshift.bench(task=cubes, methods=["random-query"], out=tmp_path, **SINGLE_RUN)


@pytest.mark.parametrize(
    "classifier", ["1-nn", "svm", "linear-svm", "logistic", "lda", "random-forest"]
)
def test_classifier_learns_and_determines_method_compatibility(classifier, cubes, tmp_path):
    task = configure_task(cubes, Need.TWINS, classifier)
    records = geoshift.bench(task=task, methods=["target-only", "sa"], out=tmp_path, **SINGLE_RUN)
    assert records[0].score > 90
    assert records[1].score > 60
    assert bool(geoshift.list_methods(task, ["kmm"])[0]["tracks"][classifier]) == (
        classifier in ("1-nn", "lda")
    )


def test_board_reports_unconverged_solver_and_collapsed_predictions(cubes, tmp_path):
    np.save(cubes.parent / "south.npy", 50 + np.load(cubes.parent / "south.npy"))
    selection = {"methods": ["source-only", "entropic-ot"], "settings": {"blur": 1e-5}}
    records = geoshift.bench(
        task=configure_task(cubes, Need.TWINS), out=tmp_path, **selection, **SINGLE_RUN
    )
    rendered_text = geoshift.render(geoshift.tabulate(records))
    assert "source-only: north->south seed 0 predicts one class" in rendered_text
    assert "seed 0 did not converge (EntropicTransport: Sinkhorn" in rendered_text


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"setting": "few-shot"}, "`shots` is needed"),
        (
            {"queries": {"rounds": 1, "batch": 1}},
            "`queries` is needed in the active setting, and only",
        ),
        ({"own_bands": True}, "the backbone 'spectra'"),
        ({"coregistered": True}, "only cubes"),
    ],
)
def test_invalid_task_is_rejected(fields, message, scenes):
    with pytest.raises(geoshift.GeoshiftError, match=message):
        load_task(synthetic_tasks.edit_yaml(scenes, lambda task: task.update(fields)))
