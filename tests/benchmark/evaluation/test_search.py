"""Tests of the label-free search of a method's options."""

import json
import shlex
from dataclasses import replace
from math import log

import dense_tasks
import numpy as np
import pytest
import synthetic_tasks

import geoshift
from geoshift.benchmark.analysis.selection_regret import compute_regrets
from geoshift.benchmark.evaluation import validators
from geoshift.benchmark.planning.search_space import VALIDATORS, SearchConfig, sample_trial_options
from geoshift.methods import Card, Family, Method, option
from geoshift.methods.baselines.source_only import SourceOnly
from geoshift.methods.registry import load_method

SINGLE_RUN = {"directions": ["north->south"], "seeds": [0], "quiet": True}


def read_trials(output_directory):
    return json.loads(next(output_directory.rglob("analysis.json")).read_text())["search"]


def test_trials_start_with_defaults_and_respect_ranges_and_pinned_options():
    options = load_method("tca").Options(width=2)
    first_trial, *sampled_trials = sample_trial_options(
        "tca", options, SearchConfig(search=200, validator="ensv", pinned=["width"])
    )
    assert first_trial == options
    assert {(trial.width, trial.kernel) for trial in sampled_trials} == {(2, "linear"), (2, "rbf")}
    ridges = np.log10([trial.ridge for trial in sampled_trials])
    assert (ridges.min(), np.median(ridges), ridges.max()) == pytest.approx((-2, -0.5, 1), abs=0.3)


def test_validator_formulas():
    confident, uniform, collapsed = np.eye(2), np.full((2, 2), 0.5), np.eye(2)[[0, 0]]
    assert [
        validators.compute_negative_entropy(probabilities)
        for probabilities in (confident, uniform, collapsed)
    ] == pytest.approx([0, -log(2), 0])
    assert [
        validators.compute_infomax(probabilities)
        for probabilities in (confident, uniform, collapsed)
    ] == pytest.approx([log(2), 0, 0])
    assert [
        validators.compute_bnm(probabilities) for probabilities in (confident, uniform, collapsed)
    ] == pytest.approx([2**0.5, 0.5**0.5, 1])
    assert validators.compute_ensv([confident, confident, collapsed]) == [1, 1, 0.5]
    source, target = np.random.default_rng(0).normal(size=(2, 4000, 1))
    weights = validators.compute_importance_weights(source, target + 1)
    assert weights @ source[:, 0] == pytest.approx(1, abs=0.1)


def test_compute_regrets():
    rows = [(50, {"a": 1, "b": 3}), (70, {"a": 2, "b": 1}), (None, {})]
    regrets = compute_regrets([{"score": score, "validators": values} for score, values in rows])
    assert list(regrets.values()) == pytest.approx([0, 20, 20, 40 / 3])


class BadDefaultMethod(SourceOnly):
    """Ignores the source labels unless its option is nonzero, as it is in every sampled trial."""

    card = Card(name="deaf", paper="none", family=Family.BASELINE)
    traits = replace(SourceOnly.traits, reusable=False)

    class Options(Method.Options):
        hearing: float = option(0.0, search=(0.5, 1))

    def losses(self, batch):
        if self.options.hearing:
            return super().losses(batch)
        logits = self.network(batch.source.images).logits
        return {"task": logits.square().mean()}


@pytest.mark.parametrize("validator", VALIDATORS)
def test_validator_rejects_bad_default_without_target_labels(validator, cubes, tmp_path):
    synthetic_tasks.edit_yaml(cubes, lambda task: task["tracks"]["frozen"].update(iterations=25))
    selection = {
        "task": cubes,
        "track": "frozen",
        "methods": [BadDefaultMethod],
        "search": 3,
        "validator": validator,
    }
    [record] = geoshift.bench(out=tmp_path / "before", **selection, **SINGLE_RUN)
    assert record.chosen["hearing"] >= 0.5
    trials = read_trials(tmp_path / "before")
    assert [(list(trial["validators"]), trial["score"]) for trial in trials] == [
        ([validator], None)
    ] * 3

    label_file = cubes.parent / "south_gt.npy"
    np.save(label_file, np.random.default_rng(0).permuted(np.load(label_file)))
    geoshift.bench(out=tmp_path / "after", **selection, **SINGLE_RUN)
    assert read_trials(tmp_path / "after") == trials


@pytest.mark.parametrize("method", ["tca", "coral", "spl", "kmm", "tent"])
def test_dev_search_scores_each_trial_by_all_validators_and_target_labels(method, cubes, tmp_path):
    selection = {
        "task": cubes,
        "track": "frozen",
        "methods": [method],
        "split": "dev",
        **SINGLE_RUN,
    }
    [record] = geoshift.bench(out=tmp_path / "search", search=2, **selection)
    trials = read_trials(tmp_path / "search")
    assert all(set(trial["validators"]) == set(VALIDATORS) for trial in trials)
    assert [trial["score"] for trial in trials if trial["options"] == record.chosen] == [
        record.score
    ]
    assert geoshift.bench(out=tmp_path / "defaults", **selection)[0].score == trials[0]["score"]


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, marks=[] if kind == "segmentation" else [pytest.mark.slow])
        for kind in dense_tasks.KINDS
    ],
)
def test_search_supports_dense_kinds(kind, tmp_path):
    task = dense_tasks.write_dense_task(tmp_path / "task", kind, with_nodata=True)
    [record] = geoshift.bench(
        task=task, methods=["dann"], search=2, split="dev", out=tmp_path / "runs", **SINGLE_RUN
    )
    assert record.status == "ok"
    assert all(
        np.isfinite(trial["validators"]["source"]) for trial in read_trials(tmp_path / "runs")
    )


def test_search_is_one_ranked_entry_reproduced_by_its_command(cubes, tmp_path):
    selection = {"task": cubes, "track": "frozen", "methods": ["source-only", "tca"], "quiet": True}
    records = geoshift.bench(out=tmp_path, search=3, settings={"ridge": 1.0}, **selection)
    rows = {row.method: row for row in geoshift.tabulate(records)[0].rows}
    assert (rows["source-only"].options, bool(rows["tca"].rank)) == ("", True)
    assert {record.chosen["ridge"] for record in records[6:]} == {1}
    settings = dict(
        argument.split("=") for argument in shlex.split(rows["tca"].command) if "=" in argument
    )
    assert settings.keys() == {"ridge", "search", "validator"}
    assert geoshift.bench(out=tmp_path, settings=settings, **selection) == records
