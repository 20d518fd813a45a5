"""The track's BatchNorm policy holds in every method."""

import dense_tasks
import method_matrix
import pytest
import synthetic_tasks
import torch
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.module import register_module_forward_pre_hook

BATCH_SIZE = dense_tasks.TRACK["batch"]


@pytest.mark.contract
@pytest.mark.parametrize("scope", method_matrix.SCOPES)
@pytest.mark.parametrize("kind", ["segmentation", "detection"])
def test_separate_passes_never_normalize_two_batches_together(kind, scope, tmp_path):
    inputs = dense_tasks.build_dense_inputs(tmp_path, kind, batch_norm="separate")
    quick_names = {"dann", "mean-teacher", "dacs", "ta3n", "dcan", "fcan", "da-faster-rcnn"}

    def record_size(layer, arguments):
        if isinstance(layer, _BatchNorm) and layer.training and torch.is_grad_enabled():
            sizes.add(len(arguments[0]))

    largest_sizes = {}
    with register_module_forward_pre_hook(record_size):
        for name in synthetic_tasks.list_methods_for_kind(kind):
            if scope == "all" or name in quick_names:
                sizes = set()
                synthetic_tasks.train_method(name, inputs)
                largest_sizes[name] = max(sizes, default=BATCH_SIZE)
    assert largest_sizes == dict.fromkeys(largest_sizes, BATCH_SIZE)


@pytest.mark.parametrize(("policy", "is_invariant"), [("separate", True), ("joint", False)])
def test_a_teacher_uses_the_statistics_of_its_batch_under_separate_passes(
    policy, is_invariant, tmp_path
):
    inputs = dense_tasks.build_dense_inputs(tmp_path, "segmentation", batch_norm=policy)
    model, images = (
        synthetic_tasks.train_method("dacs", inputs).train(),
        inputs.target.load_samples(4),
    )
    expected = model.teacher(images).logits
    for layer in model.teacher.modules():
        if isinstance(layer, _BatchNorm):
            layer.running_mean += 1
    assert torch.allclose(model.teacher(images).logits, expected) == is_invariant
