"""Tests of method chains that are defined in YAML files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import synthetic_tasks
import yaml

import geoshift
from geoshift.leaderboard.publishing.card_parser import read_cards
from geoshift.leaderboard.publishing.repository import Checkout
from geoshift.methods import registry

SINGLE_RUN_OPTIONS = {
    "directions": ["north->south"],
    "seeds": [0],
    "quiet": True,
    "track": "finetune",
}
STAGES = [
    {"method": "histogram-matching"},
    {"method": "dann", "options": {"weight": 0.3}},
    {"method": "cbst", "share": 0.25},
]


def write_chain(directory, stages=STAGES, name="custom"):
    (file := directory / f"{name}.yaml").write_text(
        yaml.safe_dump({"name": name, "stages": stages})
    )
    return str(file)


def test_chain_concatenates_stages_within_one_budget(tmp_path):
    [chain] = registry.select_methods([write_chain(tmp_path)])
    stages = chain.stages(chain.Options())
    assert [(stage.method.card.name, stage.share) for stage in stages] == [
        ("histogram-matching", 0),
        ("dann", 0.75),
        ("cbst", 0.25),
    ]
    assert stages[1].options.weight == 0.3
    assert (chain.card.family, "dehazing" in chain.card.kinds) == ("hybrid", False)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["dann", "adabn"], {"DANN": 1, "AdaBN": 0}),
        (["colormapgan", "mcc"], {"SourceOnly": 0.5, "TranslationStage": 1, "MCC": 0.5}),
        (["residualgan", "cbst"], {"TranslationStage": 1, "AdaptSegNet": 0.5, "CBST": 0.5}),
    ],
)
def test_only_source_only_stages_are_replaced_by_adjacent_methods(names, expected, tmp_path):
    [chain] = registry.select_methods([write_chain(tmp_path, [{"method": name} for name in names])])
    actual = [(stage.method.__name__, stage.share) for stage in chain.stages(chain.Options())]
    assert actual == list(expected.items())


def test_chains_that_differ_before_a_translation_reuse_no_later_stage(scenes, tmp_path):
    files = [
        write_chain(
            tmp_path,
            [{"method": name} for name in (first, "histogram-matching", "dann", "adabn")],
            f"{first}-first",
        )
        for first in ("dann", "mcc")
    ]
    geoshift.bench(task=scenes, methods=files, out=tmp_path / "runs", **SINGLE_RUN_OPTIONS)
    assert not np.array_equal(*synthetic_tasks.read_predictions(tmp_path / "runs").values())


def test_chain_of_the_stages_of_a_method_equals_that_method(scenes, tmp_path):
    file = write_chain(tmp_path, [{"method": "cyclegan"}, {"method": "source-only"}])
    geoshift.bench(
        task=scenes, methods=["cyclegan", file], out=tmp_path / "runs", **SINGLE_RUN_OPTIONS
    )
    predictions = synthetic_tasks.read_predictions(tmp_path / "runs")
    assert np.array_equal(predictions["finetune", "custom"], predictions["finetune", "cyclegan"])


@pytest.mark.system
def test_workers_run_a_chain_and_an_edit_triggers_a_rerun(scenes, tmp_path):
    arguments = {"task": scenes, "out": tmp_path / "runs", **SINGLE_RUN_OPTIONS}
    records = geoshift.bench(
        methods=["dann", write_chain(tmp_path)], devices="cpu,cpu", **arguments
    )
    assert [(record.method.name, record.status) for record in records] == [
        ("dann", "ok"),
        ("custom", "ok"),
    ]
    edited_chain = write_chain(tmp_path, [STAGES[0], {"method": "dann"}, STAGES[2]])
    geoshift.bench(methods=[edited_chain], **arguments)
    files = tmp_path.glob("runs/*/finetune/custom-*/*/predictions.npz")
    first, second = (np.load(file)["probabilities"] for file in files)
    assert not np.array_equal(first, second)


def test_chain_in_the_hybrid_directory_is_a_registered_method(tmp_path, monkeypatch):
    shutil.copytree(Path(registry.__file__).parent, tmp_path / "methods")
    (tmp_path / "leaderboard").mkdir()
    (tmp_path / "pyproject.toml").touch()
    write_chain(tmp_path / "methods" / "hybrid")
    monkeypatch.setattr(registry, "__file__", str(tmp_path / "methods" / "registry.py"))
    monkeypatch.setattr(registry, "_discover_methods", registry._discover_methods.__wrapped__)
    [listed] = geoshift.list_methods(methods=["cus?om"])
    parsed_card = vars(read_cards(Checkout(tmp_path))["custom"])
    assert {key: listed[key] for key in parsed_card if key != "file"} == {
        k: v for k, v in parsed_card.items() if k != "file"
    }


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        (["dannn", "cbst"], "Did you mean 'dann'"),
        (["dann"], "at least 2"),
        (["adabn", "dann"], "must come last"),
        (["dann", "coral", "identity"], "No kind"),
        (["gray-world", "dann"], "must come last"),
        ([{"method": "dann", "share": 0}, "cbst"], "cannot use a share of 0"),
        (["dann", "spl"], "uses no network"),
        (["dann", "tca"], "fits a head of its own"),
        (["target-only", "dann"], "target labels"),
        (["cyclegan", "gcgan"], "one learnt translator"),
        ([{"method": "dann", "share": 0.7}, {"method": "cbst", "share": 0.7}], "add up to 1.4"),
        ([{"method": "dann", "share": 1}, "cbst"], "leave some"),
        ([{"method": "dann", "options": {"wieght": 1}}, "cbst"], "Did you mean 'weight'"),
    ],
)
def test_invalid_chain_error_names_the_file_and_the_cause(stages, message, tmp_path):
    file = write_chain(
        tmp_path, [{"method": stage} if isinstance(stage, str) else stage for stage in stages]
    )
    with pytest.raises(geoshift.GeoshiftError, match=f"custom.yaml.*{message}"):
        registry.select_methods([file])


def test_stored_chain_of_format_1_loads_completely():
    [chain] = registry.select_methods([str(Path(__file__).parents[2] / "stored" / "chain-1.yaml")])
    assert chain.card.departures == (
        "A chain of histogram-matching, then dann (weight=0.3), then cbst (share=0.25)."
    )


def test_chain_cannot_use_the_name_of_an_existing_method(tmp_path):
    with pytest.raises(geoshift.GeoshiftError, match="'dann' is in use"):
        registry.select_methods([write_chain(tmp_path, name="dann")])
