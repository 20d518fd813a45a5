"""The formats of datasets, metrics, and the errors for invalid input outside a sweep."""

import numpy as np
import pytest
import torch
from lightning import Callback
from sklearn import metrics as sklearn_metrics
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset, WeightedRandomSampler
from torch_datasets import (
    SyntheticDataset,
    create_data,
    create_method,
    create_trainer,
    get_tensors,
    to_tensor_dataset,
)

import geoshift
from geoshift import GeoshiftError

pytestmark = pytest.mark.filterwarnings(
    "ignore::lightning.fabric.utilities.warnings.PossibleUserWarning"
)


def test_the_scale_of_the_images_does_not_matter():
    images, labels = to_tensor_dataset(SyntheticDataset()).tensors
    results = []
    for scaled in images, 10_000 * images - 3000:
        method, dataset = create_method("source-only"), TensorDataset(scaled, labels)
        create_trainer(max_steps=2).fit(method, geoshift.DomainDataModule(dataset, batch_size=4))
        results.append(method.eval()(scaled))
    torch.testing.assert_close(*results, atol=1e-3, rtol=0)


class RandomlyFlipped(Dataset):
    """Masks that equal their image's first band, with a random flip of both."""

    def __len__(self):
        return 8

    def __getitem__(self, index):
        mask = (torch.arange(32) < 4 + index).expand(32, 32)
        mask = mask.flip(1) if np.random.rand() < 0.5 else mask
        mask = mask.T if torch.rand(()) < 0.5 else mask
        return mask.float().expand(3, 32, 32), mask.long()


@pytest.mark.parametrize("name", ["source-only", "histogram-matching", "cbst"])
def test_random_transforms_keep_each_label_with_its_image(name):
    views = {"source": set(), "target": set()}

    class Checker(Callback):
        def on_train_batch_start(self, trainer, method, batch, _):
            assert torch.equal(batch.source.images[:, 0] > 0.5, batch.labels == 1)
            for role in views if method.current_stage.rounds else ["source"]:
                views[role].update(image.numpy().tobytes() for image in getattr(batch, role).images)

    data = geoshift.DomainDataModule(RandomlyFlipped(), RandomlyFlipped(), 4)
    create_trainer(max_steps=12, callbacks=[Checker()]).fit(
        create_method(name, "segmentation"), data
    )
    # The translated source and the target of stored pseudo-labels keep one view of each sample.
    assert (len(views["source"]) == 8) == (name == "histogram-matching")
    assert len(views["target"]) == (8 if name == "cbst" else 0)


def test_metrics_equal_those_of_scikit_learn():
    create_trainer(max_steps=2).fit(method := create_method("source-only"), create_data())
    dataset = to_tensor_dataset(SyntheticDataset(size=31, seed=3))
    loaders = [DataLoader(dataset, batch_size=size) for size in (4, 31)]
    scores, _ = create_trainer().test(method, loaders, verbose=False)
    images, labels = dataset.tensors
    predicted = method.eval()(images).argmax(1)
    assert {name.split("/")[0]: value for name, value in scores.items()} == pytest.approx(
        {
            "test_accuracy": sklearn_metrics.accuracy_score(labels, predicted),
            "test_class_mean": sklearn_metrics.balanced_accuracy_score(labels, predicted),
            "test_kappa": sklearn_metrics.cohen_kappa_score(labels, predicted),
            "test_mean_f1": sklearn_metrics.f1_score(labels, predicted, average="macro"),
        },
        abs=1e-6,
    )


def test_detection_takes_the_samples_and_batches_of_torchvision():
    samples = [
        (sample["image"], {"boxes": sample["bbox_xyxy"], "labels": torch.tensor(sample["label"])})
        for sample in SyntheticDataset("detection")
    ]
    samples[0][1].update(boxes=torch.zeros(0, 4), labels=torch.zeros(0))
    method, trainer = create_method("source-only", "detection"), create_trainer(max_steps=2)
    trainer.fit(method, geoshift.DomainDataModule(samples, batch_size=4))
    loader = DataLoader(
        samples, batch_size=4, collate_fn=lambda batch: tuple(zip(*batch, strict=True))
    )
    assert trainer.test(method, loader, verbose=False)[0].keys() == {"test_map50", "test_map"}
    detections = [image for batch in trainer.predict(method, loader) for image in batch]
    assert len(detections) == 8
    assert set(torch.cat([image["labels"] for image in detections]).tolist()) <= {1, 2}
    assert 1 < torch.cat([image["boxes"] for image in detections]).max() <= 32


def build_dataset(*shape, label=0):
    return [(torch.rand(*shape), label)] * 4


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("dann", {"target": None}, "dann needs a `target` dataset"),
        ("shots-only", {"labeled_target": None}, "needs a `labeled_target` dataset"),
        ("m3sda", {}, "pass `source` a list of datasets"),
        ("dann", {"source": build_dataset(32, 32, 3)}, r"\[32, 32, 3\].*channels first"),
        ("dann", {"target": build_dataset(3, 16, 16)}, "Resize or crop them to one size"),
        ("dann", {"source": build_dataset(3, 32, 32, label=3)}, "from 0 to 2, not 3"),
        ("dann", {"source": build_dataset(3, 32, 32, label="crop")}, "must be tensors or arrays"),
        ("dann", {"source": torch.rand(4, 3, 32, 32)}, r"must be a tuple \(image, label\)"),
        ("dann", {"source": [{"pixels": 0}]}, r"needs the key 'image', but has \['pixels'\]"),
        ("dann", {"source": iter([])}, "`source` must be a dataset with `__len__`"),
        ("dann", {"target": []}, "`target` has no samples"),
        ("dann", {"batch_size": 1}, "2 or more, not 1"),
    ],
)
def test_invalid_data_gets_one_clear_error(name, data, message):
    with pytest.raises(GeoshiftError, match=message):
        create_trainer(max_steps=2).fit(create_method(name), create_data(**data))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_classes": None}, "needs `num_classes` from 2 to 1000, not None"),
        ({"num_class": 3}, "Did you mean 'num_classes'"),
        ({"backbon": "x"}, "Did you mean 'backbone'"),
        ({"iterations": 5}, r"set by Trainer\(max_steps=\)"),
        ({"options": {"wieght": 1}}, "Did you mean 'weight'"),
        ({"decoder": "unet"}, "classification takes none"),
        ({"backbone": nn.Conv2d(4, 4, 1)}, "Check `bands` and `size`"),
    ],
)
def test_invalid_arguments_get_one_clear_error(arguments, message):
    with pytest.raises(GeoshiftError, match=message):
        create_method("dann", **arguments)


def test_an_unsupported_trainer_or_loader_gets_one_clear_error():
    dataset = to_tensor_dataset(SyntheticDataset())
    loader = DataLoader(dataset, batch_size=4, sampler=WeightedRandomSampler([1] * 8, 8))
    for options, data, message in (
        ({"max_epochs": -1}, create_data(), "Set `max_steps` or `max_epochs`"),
        ({"max_steps": 1, "precision": "64-true"}, create_data(), "not 64-true"),
        ({"max_steps": 1}, [loader, loader], "has its own sampler"),
    ):
        with pytest.raises(GeoshiftError, match=message):
            create_trainer(**options).fit(create_method("dann"), data)


@pytest.mark.system
def test_worker_processes_load_the_same_batches():
    states = []
    for worker_count in 0, 1:
        data = create_data("segmentation", num_workers=worker_count)
        create_trainer(max_steps=6).fit(method := create_method("cbst", "segmentation"), data)
        states.append(get_tensors(method))
    torch.testing.assert_close(*states, atol=0, rtol=0)
