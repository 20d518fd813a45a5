"""`--grid`, and the errors for malformed arguments of a sweep."""

import pytest
from typer.testing import CliRunner

import geoshift
from geoshift import GeoshiftError
from geoshift.cli.app import app


def test_a_grid_gives_a_row_for_each_setting(cubes, tmp_path):
    arguments = [
        "bench",
        "--task",
        str(cubes),
        "--track",
        "frozen",
        "--out",
        str(tmp_path / "runs"),
    ]
    arguments += ["--method", "dann", "--method", "source-only", "--seed", "0", "--split", "dev"]
    arguments += ["--grid", "weight=0,0.3,1", "--grid", "track.iterations=2,3"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    labels = [line for line in result.stdout.splitlines() if line.lstrip().startswith("- ")]
    assert len(labels) == 8  # source-only has no `weight`, so it has one row for each budget
    for weight in "0.0", "0.3", "1.0":
        for iterations in 2, 3:
            assert f"dann (weight={weight}, track.iterations={iterations})" in result.stdout


@pytest.mark.parametrize("option", ["--set", "--grid"])
def test_a_repeated_key_is_refused(option, cubes):
    arguments = ["bench", "--task", str(cubes), option, "weight=0", option, "weight=1", "--dry-run"]
    with pytest.raises(GeoshiftError, match=r"'weight' twice.*--grid weight=0,1"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"settings": ["weight=1"]}, "`settings` must be a dictionary"),
        ({"method": ["dann"]}, "Unknown argument 'method'. Did you mean 'methods'"),
        ({"methods": "dann"}, r"must be a list, as in methods=\['dann'\]"),
        ({"grid": {"weight": 1}}, "needs a list of values for 'weight'"),
        ({"grid": {"weight": [1]}, "settings": {"weight": 2}}, "both set and in the grid"),
        ({"grid": {"wieght": [1]}, "methods": ["dann"]}, "Did you mean 'weight'"),
        ({"grid": {"weight": range(40), "track.batch": range(2, 42)}}, "1,600 combinations"),
        ({"callbacks": [print]}, "must give a list of Lightning callbacks"),
        ({"logger": "csv"}, "must be a Lightning logger or a function"),
    ],
)
def test_malformed_arguments_get_one_clear_error(arguments, message, cubes, tmp_path):
    with pytest.raises(GeoshiftError, match=message):
        geoshift.bench(task=cubes, out=tmp_path / "runs", **arguments)
