"""Every gradient-trained method fits, tests, saves, reloads and resumes under a stock Trainer."""

import pytest
import synthetic_tasks
import torch
from lightning import Callback
from lightning.pytorch.callbacks import ModelCheckpoint
from torch_datasets import create_data, create_method, create_trainer, get_tensors, is_trainable

import geoshift
from geoshift.methods import Need
from geoshift.methods.registry import load_method

pytestmark = pytest.mark.filterwarnings(
    "ignore::lightning.fabric.utilities.warnings.PossibleUserWarning"
)

QUICK_CASES = {
    *(("classification", name) for name in ("cbst", "fcan", "mcd", "tent", "soda2", "m3sda")),
    *(("classification", name) for name in ("source-and-shots", "match-dann-cbst")),
    ("segmentation", "dacs"),
    ("segmentation", "seanet"),
    ("change", "standardize"),
    ("detection", "mean-teacher"),
    ("dehazing", "dann"),
}
STEP_COUNT = 8


def list_cases():
    """Return each method on each of its kinds. Only closed-set tasks have dense kinds."""
    cases = []
    for name in filter(is_trainable, synthetic_tasks.list_tested_methods()):
        card = load_method(name).card
        is_dense = "closed" in card.settings and Need.PATHS not in card.needs
        for kind in card.kinds if is_dense else ["classification"]:
            marks = [] if (kind, name) in QUICK_CASES else [pytest.mark.slow]
            cases.append(pytest.param(kind, name, marks=marks))
    return cases


class StageRecorder(Callback):
    def __init__(self):
        self.stage_classes = []

    def on_train_batch_start(self, trainer, method, *_):
        self.stage_classes.append(type(method.current_stage))


@pytest.mark.contract(first_kind_only=True)
@pytest.mark.parametrize(("kind", "name"), list_cases())
def test_a_method_runs_under_a_stock_trainer(kind, name, tmp_path):
    method, data = create_method(name, kind), create_data(kind, source_count=2)
    initial_weights = next(method.network.parameters()).detach().clone()
    recorder, saver = StageRecorder(), ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=7)
    trainer = create_trainer(
        max_steps=STEP_COUNT, callbacks=[recorder, saver], enable_checkpointing=True
    )
    trainer.fit(method, data)
    assert trainer.global_step == method.iteration == len(recorder.stage_classes) == STEP_COUNT
    stages = [stage.method for stage in method.stages(method.options) if stage.share]
    assert list(dict.fromkeys(recorder.stage_classes)) == list(dict.fromkeys(stages))
    assert not torch.equal(next(method.network.parameters()), initial_weights)

    [metrics] = trainer.test(method, data, verbose=False)
    assert len(metrics) >= 2
    assert torch.tensor(list(metrics.values())).isfinite().all()
    expected = trainer.predict(method, data)
    trainer.save_checkpoint(tmp_path / "final.ckpt")
    loaded = type(method).load_from_checkpoint(tmp_path / "final.ckpt")
    torch.testing.assert_close(create_trainer().predict(loaded, data), expected, atol=0, rtol=0)

    resumed = create_method(name, kind, seed=1)
    create_trainer(max_steps=STEP_COUNT).fit(resumed, data, ckpt_path=tmp_path / "step=7.ckpt")
    torch.testing.assert_close(get_tensors(resumed), get_tensors(method), atol=0, rtol=0)


@pytest.mark.contract
@pytest.mark.parametrize(
    "name", [name for name in synthetic_tasks.list_tested_methods() if not is_trainable(name)]
)
def test_any_other_method_refuses_by_name(name):
    kind = load_method(name).card.kinds[0]
    with pytest.raises(geoshift.GeoshiftError, match=rf"^{name} .*geoshift\.bench"):
        create_method(name, kind)
