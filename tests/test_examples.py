"""The programs in examples/ run as a user would run them."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
pytestmark = pytest.mark.docs


def run_example(name, directory):
    command = [sys.executable, EXAMPLES / f"{name}.py"]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    assert "failed" not in result.stdout
    return result.stdout


def test_the_stock_trainer_example_reloads_what_it_tested(tmp_path):
    output = run_example("stock_trainer", tmp_path)
    tested, reloaded = (
        float(re.search(rf"{key}\D+([\d.]+)", output)[1])
        for key in ("test_accuracy", "checkpoint:")
    )
    assert reloaded == pytest.approx(tested, abs=1e-3)
    assert tested > 0.5


def test_the_teacher_student_example_writes_a_report(tmp_path):
    assert "noisy-target" in run_example("teacher_student", tmp_path)
    assert "Losses of noisy-target" in (tmp_path / "runs" / "report.html").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_lora_example_compiles_its_table(tmp_path):
    run_example("lora_ablation", tmp_path)
    assert (tmp_path / "table.tex").read_text().count("track.lora.rank=") == 4
    assert (tmp_path / "paper.pdf").read_bytes().startswith(b"%PDF")
    assert "Overfull" not in (tmp_path / "paper.log").read_text()
