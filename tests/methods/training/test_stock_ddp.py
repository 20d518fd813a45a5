"""One method of each family under a stock Trainer with `strategy="ddp"`."""

import subprocess
import sys

import pytest
import stock_ddp_script
import torch
from torch_datasets import create_data, create_trainer, get_tensors, is_trainable

from geoshift.methods.registry import list_method_names, load_method

METHODS = ["adabn", "histogram-matching", "mcd", "adda", "cbst", "fcan", "osbp", "m3sda", "shot"]


def test_every_family_with_a_gradient_trained_method_is_covered():
    names = filter(is_trainable, list_method_names())
    families = {load_method(name).card.family for name in names}
    assert {load_method(name).card.family for name in METHODS} == families


@pytest.mark.system
@pytest.mark.filterwarnings("ignore::lightning.fabric.utilities.warnings.PossibleUserWarning")
def test_two_processes_train_like_one_with_twice_the_batch(tmp_path):
    command = [sys.executable, stock_ddp_script.__file__, str(tmp_path), *METHODS]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900, cwd=tmp_path)
    assert result.returncode == 0, result.stderr[-4000:]
    for name in METHODS:
        (state, scores), other_rank = (
            torch.load(tmp_path / f"{name}-{rank}.pt") for rank in (0, 1)
        )
        torch.testing.assert_close(other_rank, (state, scores), atol=0, rtol=0, msg=name)
        method, _, _ = stock_ddp_script.train_method(name, 8)
        torch.testing.assert_close(
            state, get_tensors(method), atol=5e-3, rtol=0, msg=lambda text, name=name: name + text
        )
        loaded = type(method).load_from_checkpoint(tmp_path / f"{name}.ckpt")
        assert create_trainer().test(loaded, create_data(), verbose=False) == [
            pytest.approx(scores)
        ]
