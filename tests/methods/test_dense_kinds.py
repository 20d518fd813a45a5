"""End-to-end runs of the methods on segmentation, change, detection and dehazing."""

import json
from dataclasses import replace

import dense_tasks
import golden
import method_matrix
import numpy as np
import pytest
import synthetic_tasks

import geoshift
from geoshift.benchmark.evaluation import run_evaluator
from geoshift.methods import Card, Family
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.registry import load_method

SINGLE_RUN = {"directions": ["north->south"], "seeds": [0], "quiet": True}
LABEL_DIRECTORIES = {
    "segmentation": "masks",
    "change": "label",
    "detection": "labels",
    "dehazing": "clear",
}
ADAPTATION_TERMS = {
    "dann": "domain",
    "cbst": "pseudo",
    "mcd": "discrepancy",
    "mean-teacher": "consistency",
}


def read_loss_curves(output_directory):
    """Return the loss curves of each run, by method name."""
    return {
        file.parts[-3].rpartition("-")[0]: json.loads(file.read_text())["losses"]
        for file in output_directory.rglob("analysis.json")
    }


@pytest.fixture
def run_methods(monkeypatch):
    """Return a function that gives each method's loss curves, predictions and probability hash.

    The predicted classes alone would hide small differences.
    """
    original_predict, latest_hashes = run_evaluator.predict_pool, {}

    def predict_and_hash(method, *args):
        for prediction in original_predict(method, *args):
            latest_hashes[method.card.name] = hash(prediction.values.numpy().tobytes())
            yield prediction

    def collect_outputs(task, output_directory, methods):
        hashes = {}
        for name in methods:
            latest_hashes.clear()
            [record] = geoshift.bench(task=task, out=output_directory, methods=[name], **SINGLE_RUN)
            assert record.status == "ok", (name, record.cause)
            [hashes[name]] = latest_hashes.values()
        assert len(set(hashes.values())) == len(hashes), "two methods have identical predictions"
        curves = read_loss_curves(output_directory)
        return {
            name: (curves[name], predicted.tolist(), hashes[name])
            for (_, name), predicted in synthetic_tasks.read_predictions(output_directory).items()
        }

    monkeypatch.setattr(run_evaluator, "predict_pool", predict_and_hash)
    return collect_outputs


@pytest.mark.contract
@pytest.mark.parametrize("scope", method_matrix.SCOPES)
@pytest.mark.parametrize("kind", dense_tasks.KINDS)
def test_methods_handle_nodata_differ_and_ignore_target_labels(
    kind, scope, run_methods, tmp_path, monkeypatch
):
    task, methods = (
        dense_tasks.write_dense_task(tmp_path / "task", kind, with_nodata=True),
        method_matrix.list_methods_in_scope(kind, scope),
    )
    families = [
        {load_method(name).card.family for name in names}
        for names in (methods, synthetic_tasks.list_methods_for_kind(kind))
    ]
    if not synthetic_tasks.selected_method:
        assert families[0] == families[1] >= {Family.ADVERSARIAL, Family.SELF_TRAINING}
    before = run_methods(task, tmp_path / "before", methods)
    for name, (curves, predicted, _) in before.items():
        summary = [curve[0] for curve in curves.values()] or [np.mean(predicted)]
        golden.assert_matches(name, kind, kind, summary[:1], tolerance=2e-3)

    # Permute the target's label files.
    files = sorted((task.parent / "south" / LABEL_DIRECTORIES[kind]).iterdir())
    contents = [file.read_bytes() for file in files]
    for file, content in zip(files, contents[2:] + contents[:2], strict=True):
        file.write_bytes(content)
    monkeypatch.setenv("GEOSHIFT_CACHE", str(tmp_path / "other-cache"))
    after = run_methods(task, tmp_path / "after", methods)
    assert {name for name in before if before[name] != after[name]} == {"target-only"}


CASES = [(kind, method) for kind in dense_tasks.KINDS for method in [*ADAPTATION_TERMS, "tent"]]


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        pytest.param(kind, method, marks=[] if method == "dann" else [pytest.mark.slow])
        for kind, method in CASES
        if method in synthetic_tasks.list_methods_for_kind(kind)
    ],
)
def test_method_beats_the_trivial_score_with_a_nonzero_adaptation_loss(kind, method, tmp_path):
    task = dense_tasks.write_dense_task(tmp_path / "task", kind, image_count=20)
    settings = {"track.iterations": 200 if kind in ("segmentation", "change") else 320}
    # With Adam, four feature steps per supervised step make this tiny network collapse.
    settings |= {"feature_steps": 1, "weight": 0.3} if method == "mcd" else {}
    [record] = geoshift.bench(
        task=task, methods=[method], settings=settings, out=tmp_path / "runs", **SINGLE_RUN
    )
    trivial_score = record.statistics.compute_trivial_score(record.board.metric)
    assert record.score > trivial_score + (3 if kind == "dehazing" else 30)
    if method in ADAPTATION_TERMS:
        curves, term = read_loss_curves(tmp_path / "runs")[method], ADAPTATION_TERMS[method]
        assert max(next(curve for name, curve in curves.items() if name.endswith(term))) > 0


class DivergingMethod(SourceOnly):
    card = Card(name="diverging", paper="none", family=Family.BASELINE)
    traits = replace(SourceOnly.traits, reusable=False)

    def losses(self, batch):
        return {"task": super().losses(batch)["task"] * float("nan")}


@pytest.mark.parametrize("kind", dense_tasks.KINDS)
def test_a_diverged_run_scores_as_a_constant_prediction(kind, tmp_path):
    task = dense_tasks.write_dense_task(tmp_path / "task", kind, with_nodata=True)
    [record] = geoshift.bench(
        task=task, methods=[DivergingMethod], out=tmp_path / "runs", **SINGLE_RUN
    )
    assert record.status == "diverged"
    [predicted] = synthetic_tasks.read_predictions(tmp_path / "runs").values()
    assert len(np.unique(predicted)) <= (3 if kind == "dehazing" else 1)  # one value per band
    if kind != "dehazing":  # the trivial prediction of dehazing is the hazy image, not a constant
        assert record.score <= record.statistics.compute_trivial_score(record.board.metric)


@pytest.mark.parametrize("method", ["cva", "log-ratio"])
def test_change_baselines_detect_change_without_labels(method, tmp_path):
    task = dense_tasks.write_dense_task(tmp_path / "task", "change", with_nodata=True)
    [record] = geoshift.bench(task=task, methods=[method], out=tmp_path / "runs", **SINGLE_RUN)
    assert record.score > 85


@pytest.mark.parametrize("method", ["rhm", "dcan", "fda", "histogram-matching", "cyclegan"])
def test_dehazing_refuses_methods_that_recolor_the_input(method):
    assert "dehazing" not in load_method(method).card.kinds


def test_standardize_restores_images_in_the_colors_of_the_target(tmp_path):
    inputs = dense_tasks.build_dense_inputs(tmp_path, "dehazing")
    model, images = (
        synthetic_tasks.train_method("standardize", inputs).eval(),
        inputs.target.load_samples(4),
    )
    for parameter in model.network.head.parameters():
        parameter.data.zero_()
    assert model.predict(images).values.movedim(-1, 1).allclose(images)


def test_identity_scores_the_hazy_images(tmp_path):
    task = dense_tasks.write_dense_task(tmp_path / "task", "dehazing", with_nodata=True)
    [record] = geoshift.bench(task=task, methods=["identity"], out=tmp_path / "runs", **SINGLE_RUN)
    assert record.score == pytest.approx(record.statistics.compute_trivial_score("psnr"), abs=1e-3)
