"""The contract that every method must satisfy. New method files are discovered automatically."""

from itertools import combinations

import dense_tasks
import device_syncs
import golden
import numpy as np
import pytest
import synthetic_tasks
import torch
from method_matrix import SCOPES

import geoshift
from geoshift.benchmark.planning.search_space import SEARCH_KEYS, SearchConfig, sample_trial_options
from geoshift.methods import Method, Need, registry
from geoshift.methods.registry import list_method_names, load_method

SINGLE_RUN = {"directions": ["north->south"], "seeds": [0], "quiet": True}


@pytest.fixture
def task(tmp_path):
    """Use uncompressed images and built-in networks, so outputs do not depend on a library."""

    def use_builtin_networks(content):
        content["tracks"]["frozen"].update(backbone="spectra", size=8)
        content["tracks"]["finetune"].update(synthetic_tasks.TINY_SPECTRAL_SPATIAL, size=8)
        # Adam would amplify rounding errors, which differ between CPUs, to full-size steps.
        content["tracks"]["finetune"]["translator"]["optimizer"] = {"name": "sgd", "lr": 0.003}

    return synthetic_tasks.edit_yaml(
        synthetic_tasks.write_scenes(tmp_path / "scenes", ".bmp"), use_builtin_networks
    )


def run_all_methods(task, output_directory, scope):
    """Run every classification method, and return its predictions by (track, method name).

    In the "quick" scope, only the methods that need vectors run on the frozen track.
    """
    names = synthetic_tasks.list_methods_for_kind("classification")
    vector_methods = [name for name in names if Need.VECTORS in load_method(name).card.needs]
    selection = names if synthetic_tasks.selected_method else ()  # () selects every method
    records = [
        *geoshift.bench(
            task=task, out=output_directory, track="finetune", methods=selection, **SINGLE_RUN
        ),
        *geoshift.bench(
            task=task,
            out=output_directory,
            track="frozen",
            methods=vector_methods if scope == "quick" and vector_methods else selection,
            **SINGLE_RUN,
        ),
    ]
    assert [(r.method.name, r.cause) for r in records if r.status != "ok"] == []
    assert {record.method.name for record in records} == set(names)
    return synthetic_tasks.read_predictions(output_directory)


@pytest.mark.contract
@pytest.mark.parametrize("name", list_method_names())
def test_card_is_complete(name):
    method = load_method(name)
    assert method.__doc__
    assert method.card.paper
    assert method.card.kinds
    for option in method.Options.model_json_schema()["properties"].values():
        if option["type"] == "string":
            assert option["default"] in option["search"]
        else:
            low, high = option["search"]
            assert low <= option["default"] <= high
    assert not set(method.Options.model_fields) & set(SEARCH_KEYS)
    search = SearchConfig(search=30, validator="ensv")
    assert len(sample_trial_options(name, method.Options(), search)) == 30


@pytest.mark.contract(kind="classification")
@pytest.mark.parametrize("scope", SCOPES)
def test_outputs_differ_by_method_and_change_only_with_a_revision(scope, task, tmp_path):
    predictions = run_all_methods(task, tmp_path / "runs", scope)
    for (first, first_values), (second, second_values) in combinations(predictions.items(), 2):
        # With only three bands, two band selectors can select the same subset.
        both_select_bands = all(name.startswith("invariant-bands") for _, name in (first, second))
        # Without evidence for adaptation, `auto` falls back to `source-only`.
        is_fallback = {first[1], second[1]} == {"auto", "source-only"}
        assert (
            both_select_bands or is_fallback or not np.array_equal(first_values, second_values)
        ), (first, second)
    for (track, name), probabilities in sorted(predictions.items()):
        # Near zero, a rounding error flips the sign of the gradient of a translator's L1 loss.
        tolerance = 5e-3 if Need.TRANSLATOR in load_method(name).card.needs else 2e-4
        if name in ("can", "cst"):  # their outputs vary by 3e-4 with the instruction set
            tolerance = 1e-3
        golden.assert_matches(name, "classification", track, probabilities[:8, 0], tolerance)


@pytest.mark.contract(kind="classification")
def test_losses_stay_in_float32_under_bfloat16(task, tmp_path, monkeypatch):
    name = "source-only" if synthetic_tasks.selected_method else "dann"
    geoshift.bench(task=task, methods=[name], track="finetune", out=tmp_path / "fp32", **SINGLE_RUN)
    fp32_outputs, original_backward, precisions = (
        synthetic_tasks.read_predictions(tmp_path / "fp32"),
        Method.backward,
        set(),
    )

    def record_precision(self, loss, *_):
        precisions.add((loss.dtype, torch.is_autocast_enabled("cpu")))
        original_backward(self, loss)

    monkeypatch.setattr(Method, "backward", record_precision)
    monkeypatch.setenv("GEOSHIFT_PRECISION", "bf16")
    bf16_outputs = run_all_methods(task, tmp_path / "bf16", "quick")
    assert precisions == {(torch.float32, False)}
    assert 0 < np.abs(bf16_outputs["finetune", name] - fp32_outputs["finetune", name]).mean() < 0.02


@pytest.mark.contract(first_kind_only=True)
@pytest.mark.parametrize(
    "kind",
    [
        "classification",
        *(pytest.param(k, marks=pytest.mark.slow) for k in ("segmentation", "change", "dehazing")),
    ],
)
def test_training_step_does_not_synchronize_with_the_device(kind, task, tmp_path, monkeypatch):
    syncing_methods = device_syncs.track_syncing_methods(monkeypatch)
    if kind == "classification":
        run_all_methods(task, tmp_path / "runs", "quick")
    else:
        task = dense_tasks.write_dense_task(tmp_path / kind, kind)
        selection = [synthetic_tasks.selected_method] if synthetic_tasks.selected_method else ()
        geoshift.bench(task=task, methods=selection, out=tmp_path / "runs", **SINGLE_RUN)
    assert syncing_methods == {"bnm", "bsp"} & set(synthetic_tasks.list_methods_for_kind(kind))
    with device_syncs.SyncRecorder() as recorder:  # positive control
        torch.ones(1).item()
    assert recorder.operations


def test_methods_are_selected_by_wildcard_and_by_family(task):
    def plan_methods(**selection):
        plan = geoshift.plan(task=task, track="frozen", **selection)
        return {run.method.card.name for run in plan.runs}, plan.skipped

    # An incompatible method is reported as skipped only if it is named, not if a pattern matches.
    assert plan_methods(methods=["ad*", "ds?n"]) == ({"adabn", "adda", "dsan"}, [])
    names, [skipped] = plan_methods(methods=["dacs", "dann"], families=["test-time"])
    assert names == {"dann", "shot", "tent"}
    assert skipped.startswith("dacs cannot run")
    for selection, message in [
        ({"methods": ["zz*"]}, "Unknown method 'zz"),
        ({"methods": ["hybrid"]}, "Use --family hybrid"),
        ({"families": ["selftraining"]}, "Did you mean 'self-training'"),
        ({"families": ["active"]}, "Nothing to run"),
    ]:
        with pytest.raises(geoshift.GeoshiftError, match=message):
            plan_methods(**selection)


def test_another_package_adds_a_method_by_entry_point(task, tmp_path, monkeypatch):
    dist_info = tmp_path / "site" / "extra-1.dist-info"
    dist_info.mkdir(parents=True)
    (dist_info / "METADATA").write_text("Name: extra\nVersion: 1\n")
    (dist_info / "entry_points.txt").write_text("[geoshift.methods]\nextra = extra_method:Extra\n")
    (dist_info.parent / "extra_method.py").write_text(
        "from geoshift.methods import Card, Family\n"
        "from geoshift.methods.adversarial.dann import DANN\n"
        "class Extra(DANN):\n"
        "    card = Card(name='extra', paper='none', family=Family.HYBRID)\n"
    )
    monkeypatch.syspath_prepend(dist_info.parent)
    monkeypatch.setattr(registry, "_discover_methods", registry._discover_methods.__wrapped__)
    [record] = geoshift.bench(
        task=task, track="frozen", methods=["extra"], out=tmp_path / "runs", **SINGLE_RUN
    )
    assert (record.method.name, record.status) == ("extra", "ok")


@pytest.mark.parametrize("flag", ["uses_target", "hands_on", "own_bands", "sees_twins"])
def test_a_class_flag_replaced_by_a_trait_is_rejected(flag):
    with pytest.raises(geoshift.GeoshiftError, match=f"Legacy sets `{flag}`, which is now a trait"):
        type("Legacy", (load_method("dann"),), {flag: False})
