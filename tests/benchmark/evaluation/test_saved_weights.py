"""`--save-weights`, and the module that `geoshift.load_model` returns."""

from dataclasses import replace
from pathlib import Path

import dense_tasks
import numpy as np
import pytest
import setting_fixtures
import synthetic_tasks
import torch
from safetensors import safe_open

import geoshift
from geoshift import GeoshiftError
from geoshift.benchmark.data.board_data import BoardDataCache
from geoshift.benchmark.evaluation.evaluation_set import build_evaluation_set
from geoshift.methods import Need
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.card import ESTIMATOR_FAMILIES
from geoshift.tasks.kinds import load_kind

SINGLE_RUN = {"directions": ["north->south"], "seeds": [0], "quiet": True}


class ShiftedPredictions(SourceOnly):
    card = replace(SourceOnly.card, name="shifted")

    def predict(self, images):
        return super().predict(images + 0.1)


def check_saved_models(output_directory, **selection):
    """Run a sweep, and compare each run's predictions with those of its loaded model.

    Returns:
        The names of the methods whose weights hold a pickle.
    """
    runs, pickled_names = geoshift.plan(**selection).runs, set()
    records = geoshift.bench(out=output_directory, save_weights=True, quiet=True, **selection)
    for run, record in zip(runs, records, strict=True):
        name, task = run.method.card.name, run.board.task
        assert record.status == "ok", (name, record.cause)
        [directory] = output_directory.glob(f"*/{run.board.name}/{name}-{record.identity[:10]}/*/")
        with safe_open(directory / "weights.safetensors", "pt") as reader:
            is_pickled = "pickle" in reader.keys()  # noqa: SIM118
        pickled_names |= {name} if is_pickled else set()
        model = geoshift.load_model(directory, trust_code=is_pickled)
        if run.method.traits.uses_paired_source:
            continue
        stores = BoardDataCache(None).get_board_data(run).pixel_stores
        samples = build_evaluation_set(run, stores, synthetic_tasks.CPU)
        with torch.no_grad():
            predictions = [model.predict(x) for x in samples.pool.iterate_chunks(run.track.batch)]
        actual = {}
        truth = replace(samples.truth, has_unknown_class=False)
        if task.dense:
            kind = load_kind(task.kind)(len(task.classes))
            kind.evaluate(iter(predictions), truth, actual.__setitem__)
        else:
            actual["probabilities"] = torch.cat([batch.values for batch in predictions]).numpy()
        with np.load(directory / "predictions.npz") as saved:
            for key, values in actual.items():
                np.testing.assert_allclose(values, saved[key], atol=1e-4, err_msg=name)
    return pickled_names


def select_one_run(task):
    return {"task": task, "directions": ["north->south"], "seeds": [0]}


def test_a_loaded_model_reproduces_the_predictions_of_its_run(scenes, tmp_path):
    methods = ["mean-teacher", "mcd", "tent", "adabn", "standardize", "inverse-da", "coral", "auto"]
    selection = select_one_run(scenes) | {"methods": [*methods, ShiftedPredictions]}
    assert check_saved_models(tmp_path / "runs", **selection) == {"coral", "auto", "shifted"}


@pytest.mark.parametrize("kind", dense_tasks.KINDS)
def test_a_loaded_dense_model_reproduces_the_predictions_of_its_run(kind, tmp_path):
    selection = select_one_run(dense_tasks.write_dense_task(tmp_path / "task", kind))
    assert not check_saved_models(tmp_path / "runs", methods=["mean-teacher"], **selection)
    model = geoshift.load_model(next(tmp_path.glob("runs/**/record.json")).parent)
    images = torch.rand(2, 6 if kind == "change" else 3, *[model.spec.track.size] * 2)
    assert len(model(images)) == 2
    features = model.extract_features(images)
    assert features.shape[-1 if kind == "detection" else 1] == model.method.network.feature_dim


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classification", "segmentation", "change", "dehazing"])
def test_every_method_is_saved_and_only_estimators_need_a_pickle(kind, scenes, tmp_path):
    task = (
        scenes if kind == "classification" else dense_tasks.write_dense_task(tmp_path / "t", kind)
    )
    selection = {"task": task, "directions": ["south->north"], "seeds": [0]}
    cards = [run.method.card for run in geoshift.plan(**selection).runs]
    assert check_saved_models(tmp_path / "runs", **selection) == {
        card.name
        for card in cards
        if card.family in ESTIMATOR_FAMILIES or Need.VECTORS in card.needs
    }


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["open", "multi-source", "source-free", "test-time"])
def test_the_methods_of_other_settings_are_saved_without_a_pickle(setting, tmp_path):
    task = setting_fixtures.write_setting_task(tmp_path / "task", setting)
    selection = setting_fixtures.get_southward_selection(task)
    del selection["quiet"]
    methods = setting_fixtures.list_setting_methods(setting)
    assert not check_saved_models(tmp_path / "runs", task=task, methods=methods, **selection)


def test_features_are_the_input_of_the_head(scenes, tmp_path):
    geoshift.bench(
        task=scenes, methods=["standardize"], out=tmp_path / "runs", save_weights=True, **SINGLE_RUN
    )
    images = torch.rand(3, 3, 32, 32)
    for file in tmp_path.glob("runs/**/record.json"):
        model = geoshift.load_model(file.parent)
        logits = model.method.network.head(model.extract_features(images))
        torch.testing.assert_close(logits.softmax(1), model(images))


def test_loading_runs_no_code_unless_it_is_trusted(scenes, tmp_path, monkeypatch):
    selection = {"task": scenes, "methods": ["coral"], "out": tmp_path / "runs", **SINGLE_RUN}
    geoshift.bench(**selection)
    directory = next(tmp_path.glob("runs/**/record.json")).parent
    with pytest.raises(GeoshiftError, match="with --save-weights"):
        geoshift.load_model(directory)
    geoshift.bench(save_weights=True, **selection)  # which repeats the finished run
    monkeypatch.setattr("pickle.loads", pytest.fail)
    with pytest.raises(GeoshiftError, match=r"runs code: a pickled method.*trust_code=True"):
        geoshift.load_model(directory)
    with pytest.raises(GeoshiftError, match="Give the directory of one run"):
        geoshift.load_model(tmp_path / "runs")
    (directory / "weights.safetensors").write_bytes(b"truncated")
    with pytest.raises(GeoshiftError, match="cannot be read"):
        geoshift.load_model(directory)


def test_a_failed_repeat_for_weights_keeps_the_result(scenes, tmp_path, monkeypatch):
    selection = {"task": scenes, "track": "frozen", "methods": ["dann"], "out": tmp_path / "runs"}
    expected = geoshift.bench(**selection, **SINGLE_RUN)
    monkeypatch.setattr("geoshift.benchmark.evaluation.run_evaluator.serialize_weights", None)
    assert geoshift.bench(save_weights=True, **selection, **SINGLE_RUN)[0].status == "failed"
    assert geoshift.bench(**selection, **SINGLE_RUN) == expected


def test_weights_of_format_1_predict_as_they_did():
    model = geoshift.load_model(Path(__file__).parents[2] / "stored" / "run-weights-1")
    [probabilities] = model(torch.linspace(0, 1, 10).view(1, 10, 1, 1)).tolist()
    assert probabilities == pytest.approx([0.27303, 0.13357, 0.59340], abs=1e-4)
