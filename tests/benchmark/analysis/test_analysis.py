"""Tests of a sweep's HTML report and of the studies."""

import re

import dense_tasks
import numpy as np
import pytest
import synthetic_tasks

import geoshift
from geoshift.benchmark.analysis.loss_curves import average_curves
from geoshift.benchmark.analysis.runs import read_boards
from geoshift.benchmark.studies import coffee
from geoshift.benchmark.studies.whole_domains import LabeledFeatures
from geoshift.benchmark.visualization.figures import count_venn_regions

# A class name that is markup in both HTML and TeX.
MARKUP_CLASS_NAME = "<img src=x onerror=alert(1)> $\\bad{$"


@pytest.fixture
def runs_directory(cubes, tmp_path):
    """The output of several sweeps, which together fill every section of the report."""

    def add_third_domain(task):
        task["classes"][0] = MARKUP_CLASS_NAME
        task["domains"]["west"] = {**task["domains"]["north"], "columns": [0, 20]}
        for domain in task["domains"].values():
            domain["classes"] = dict(zip(task["classes"], (1, 2, 3), strict=True))

    bench_options = {
        "out": tmp_path / "runs",
        "seeds": [0],
        "split": "dev",
        "quiet": True,
        "track": "frozen",
    }
    synthetic_tasks.edit_yaml(cubes, add_third_domain)
    geoshift.bench(task=cubes, methods=["source-only", "cbst"], **bench_options)
    geoshift.bench(task=cubes, methods=["sa"], search=2, **bench_options)
    geoshift.bench(
        task=cubes,
        methods=["invariant-bands"],
        **bench_options | {"directions": ["north->south", "south->north"]},
    )
    track = {"mode": "frozen", "backbone": "spectra", "classifier": "logistic"}
    active_task = {
        "name": "asking",
        "setting": "active",
        "queries": {"rounds": 2, "batch": 3},
        "tracks": {"frozen": track},
    }
    geoshift.bench(
        task=synthetic_tasks.edit_yaml(cubes, lambda task: task.update(active_task)),
        methods=["tradaboost"],
        **bench_options | {"directions": ["north->south"]},
    )
    return tmp_path / "runs"


def test_report_contains_every_section_and_escapes_markup(runs_directory):
    html = geoshift.analyze(runs_directory, methods=["cbst"]).read_text()
    titles = {title.partition(":")[0] for title in re.findall(r"<h[23] [^>]*>(.*?)<", html)}
    assert titles >= {
        "Regret of label-free selection", "Transfer", "Score against time", "Learning curves",
        "Training", "Confusion", "What each source adds", "Features", "Band selection",
        "Pseudo-label quality",
    }  # fmt: skip
    assert html.count("<img") == html.count('src="data:image/png;base64,') > 9

    [run, *_] = read_boards(runs_directory, "toy")[0].runs["cbst"]
    assert 100 * run.load_correct_mask().mean() == pytest.approx(run.record.score)
    with pytest.raises(geoshift.GeoshiftError, match="Did you mean 'cbst'"):
        geoshift.analyze(runs_directory, methods=["cbts"])
    (runs_directory / "user.html").write_text("user content")
    with pytest.raises(geoshift.GeoshiftError, match="is not a report"):
        geoshift.analyze(runs_directory, runs_directory / "user.html")
    (run.directory / "analysis.json").write_text("{")
    with pytest.raises(geoshift.GeoshiftError, match=r"analysis\.json is damaged"):
        geoshift.analyze(runs_directory)


def test_count_venn_regions():
    assert count_venn_regions(np.array([[1, 1, 0, 1], [0, 1, 0, 0]], bool)).tolist() == [1, 2, 0, 1]


@pytest.mark.slow
def test_coffee_study_runs_on_synthetic_counties(monkeypatch, tmp_path):
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], [20, 14])
    counties = {
        name: LabeledFeatures(
            rng.normal(5, 1, (34, 8)) + np.outer(labels, np.eye(8)[0] * 5), labels
        )
        for name in ("arceburgo", "guaranesia", "guaxupe", "montesanto")
    }
    monkeypatch.setattr(coffee, "read_domains", lambda *_: counties)
    page = geoshift.study("coffee", tmp_path / "coffee.html", quiet=True)
    assert "arceburgo 28" in page.sections[0].text
    oracle_rows, label_free_rows = (section.parts[0].rows for section in page.sections[:2])
    assert oracle_rows[0] == label_free_rows[0]
    assert all(float(row[3].split()[0]) > 75 for row in oracle_rows)
    assert (tmp_path / "coffee.html").read_text().count("<img") == 3


@pytest.mark.slow
def test_office_caltech_reproduces_published_means(real_data):
    rows = geoshift.study("office-caltech", data=real_data, quiet=True).sections[0].parts[0].rows
    absolute_errors = {name: abs(float(difference)) for name, _, _, difference, *_ in rows}
    assert absolute_errors["1-NN"] == 0
    assert max(absolute_errors[name] for name in ("JDA", "TJM", "JGSA", "CORAL")) <= 1
    assert max(absolute_errors[name] for name in ("TCA", "GFK", "SA")) <= 2


@pytest.mark.parametrize("kind", ["scenes", "cubes", *dense_tasks.KINDS])
def test_the_report_draws_losses_and_predictions_also_as_pdf(kind, request, tmp_path):
    is_dense = kind in dense_tasks.KINDS
    task = (
        dense_tasks.write_dense_task(tmp_path / "task", kind)
        if is_dense
        else request.getfixturevalue(kind)
    )
    selection = {"track": "finetune", "directions": ["north->south"], "seeds": [0], "quiet": True}
    geoshift.bench(task=task, methods=["source-only", "dann"], out=tmp_path / "runs", **selection)
    geoshift.analyze(tmp_path / "runs", task=task, pdf=tmp_path / "figures")
    for name in "losses-of-dann", "predictions-north-south":
        [file] = tmp_path.glob(f"figures/*-finetune-{name}.pdf")
        assert file.read_bytes().startswith(b"%PDF")


def test_the_report_says_why_it_has_no_predictions_and_keeps_other_files(scenes, tmp_path):
    runs, selection = tmp_path / "runs", {"track": "frozen", "seeds": [0], "quiet": True}
    geoshift.bench(task=scenes, methods=["source-only"], out=runs, **selection)
    assert "pass --task the task file" in geoshift.analyze(runs, pdf=runs).read_text()
    next(scenes.parent.glob("south/crop/*")).unlink()
    assert "files have changed" in geoshift.analyze(runs, task=scenes, pdf=runs).read_text()
    (file := next(runs.glob("*.pdf"))).write_bytes(b"%PDF of the user")
    with pytest.raises(geoshift.GeoshiftError, match="exists, and is not a figure"):
        geoshift.analyze(runs, pdf=runs)
    assert file.read_bytes() == b"%PDF of the user"


def test_loss_curves_are_averaged_over_seeds_and_bins():
    steps = np.arange(1, 201)
    points = average_curves([np.column_stack([steps, steps + offset]) for offset in (0, 10)])
    assert points == [(step + 0.5, step + 5.5) for step in range(1, 200, 2)]
