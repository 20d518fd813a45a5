"""Backbones, decoders, datasets and metrics of the user, and the track keys for fine-tuning."""

import sys

import dense_tasks
import numpy as np
import pytest
import synthetic_tasks
import timm
import torch
import yaml
from rasterio.transform import from_origin
from safetensors.torch import save_file
from sklearn.metrics import f1_score, jaccard_score
from torch.optim.optimizer import register_optimizer_step_post_hook

import geoshift
from geoshift import GeoshiftError
from geoshift.benchmark.training.history import TrainingHistory
from geoshift.tasks.config.loader import load_task
from geoshift.tasks.config.track import Track
from geoshift.tasks.core.errors import validate_model
from geoshift.tasks.networks.backbones import build_timm_backbone

SINGLE_RUN = {"directions": ["north->south"], "seeds": [0], "quiet": True}
RGB = ["red", "green", "blue"]
PARTS_SOURCE = """
import numpy as np
import torch
from torch import nn
from torch_datasets import SyntheticDataset

class Backbone(nn.Module):
    def __init__(self, in_channels):
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv2d(n, 6, 3, 2, 1) for n in (in_channels, 6, 6))

    def forward(self, images):
        return [images := layer(images).relu() for layer in self.layers]

class Decoder(nn.Module):
    def __init__(self, channels, width):
        super().__init__()
        self.layer = nn.Conv2d(channels[-1], width, 1)

    def forward(self, maps):
        return self.layer(maps[-1])

def build_dataset(root, kind, seed):
    return SyntheticDataset(kind, size=30, seed=seed)

def build_raster_dataset(root):
    from torchgeo.datasets import RasterDataset

    class Images(RasterDataset):
        filename_glob = "image.tif"

    class Masks(RasterDataset):
        filename_glob, is_image = "mask.tif", False

    return Images(root) & Masks(root)

def compute_iou(matrix):
    union = matrix.sum(0) + matrix.sum(1) - matrix.diagonal()
    return 100 * np.mean(matrix.diagonal() / union.clip(min=1))

def count_errors(matrix):
    return matrix.sum() - matrix.trace()
"""


@pytest.fixture(autouse=True)
def _isolated_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    sys.modules.pop("User_parts", None)


def write_parts(directory, old="", new=""):
    """Write the user's module beside a task file, as if a new process were to import it."""
    (directory / "User_parts.py").write_text(
        PARTS_SOURCE.replace(old, new) if old else PARTS_SOURCE
    )
    sys.modules.pop("User_parts", None)


def write_user_task(directory, kind):
    """Write a task whose datasets, backbone and any pixel decoder are import paths."""
    (directory / "data").mkdir(parents=True)
    write_parts(directory)
    track = synthetic_tasks.BASE_TRACK | {"mode": "finetune", "size": 32, "iterations": 2}
    track["backbone"] = "User_parts:Backbone"
    if kind != "classification":
        track |= {"decoder": "User_parts:Decoder", "stride": 8, "width": 4}
    if kind == "detection":
        track |= {"decoder": "faster-rcnn", "detector": dense_tasks.DETECTOR}
    domain = {"reader": "dataset", "dataset": "User_parts:build_dataset", "path": "./data"}
    domains = {
        name: domain | {"options": {"kind": kind, "seed": seed}}
        for seed, name in enumerate(["north", "south"])
    }
    class_count = {"classification": 3, "segmentation": 3, "dehazing": 0}.get(kind, 2)
    classes = synthetic_tasks.CLASSES[:class_count]
    return synthetic_tasks.write_task(
        directory, kind=kind, classes=classes, domains=domains, tracks={"finetune": track}
    )


@pytest.mark.parametrize("kind", ["classification", *dense_tasks.KINDS])
def test_a_task_runs_on_the_users_parts(kind, tmp_path):
    task = write_user_task(tmp_path / "task", kind)
    [record] = geoshift.bench(
        task=task, methods=["dann"], out=tmp_path / "runs", save_weights=True, **SINGLE_RUN
    )
    assert (record.status, record.cause) == ("ok", None)
    directory = next(tmp_path.glob("runs/**/record.json")).parent
    with pytest.raises(GeoshiftError, match="runs code: User_parts:Backbone"):
        geoshift.load_model(directory)
    network = geoshift.load_model(directory, trust_code=True).method.network
    assert type(network.encoder.model.module).__name__ == "Backbone"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (".relu()", ".tanh()"),
        ("self.layer(maps[-1])", "2 * self.layer(maps[-1])"),
        ("size=30", "size=31"),
        ("100 * np.mean", "99 * np.mean"),
    ],
)
def test_the_users_code_is_in_the_identity_of_a_run(old, new, tmp_path):
    task = write_user_task(tmp_path / "task", "segmentation")
    synthetic_tasks.edit_yaml(task, lambda content: content.update(metric="User_parts:compute_iou"))
    selection = {"task": task, "methods": ["source-only"], "out": tmp_path / "runs", **SINGLE_RUN}
    [original] = geoshift.bench(**selection)
    write_parts(task.parent, old, new)
    [edited] = geoshift.bench(**selection)
    assert edited.identity != original.identity
    assert (edited.board.data != original.board.data) == ("size" in old)
    write_parts(task.parent, "import torch\n", "import torch  # a comment\n")
    assert geoshift.bench(**selection) == [original]


def test_a_users_metric_ranks_a_board_that_loads_without_its_code(scenes, tmp_path):
    write_parts(scenes.parent)
    synthetic_tasks.edit_yaml(scenes, lambda task: task.update(metric="User_parts:compute_iou"))
    selection = {"task": scenes, "track": "frozen", "out": tmp_path / "runs", "quiet": True}
    record, *_ = geoshift.bench(methods=["source-only", "coral"], **selection)
    file = next(tmp_path.glob("runs/**/source-only-*/north-to-south-seed0-test/predictions.npz"))
    with np.load(file) as saved:
        labels, predicted = saved["labels"], saved["probabilities"].argmax(1)
    assert record.score == pytest.approx(100 * jaccard_score(labels, predicted, average="macro"))
    expected_f1 = 100 * f1_score(labels, predicted, average="macro")
    assert record.statistics.score("mean-f1") == pytest.approx(expected_f1)

    write_parts(scenes.parent, "import torch\n", "raise SystemExit\n")
    load_task(scenes)
    [table] = geoshift.load_tables(tmp_path / "runs")
    [row] = [row for row in table.rows if row.method == "coral"]
    assert row.rank
    assert row.gain_interval[0] < row.gain < row.gain_interval[1]
    assert r"User\_parts:compute\_iou" in geoshift.render([table], "latex", per_class=True)
    assert "User_parts" not in sys.modules


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"metric": "User_parts:count_errors"}, "must be higher for better predictions"),
        ({"metric": "User_parts:Decoder"}, "must return a finite number"),
        ({"backbone": "missing_module:build"}, "cannot be imported.*beside the task file"),
        ({"backbone": "User_parts:np"}, "must be a function or a class, not a module"),
        ({"backbone": "User_parts:Decoder"}, "must accept the arguments in_channels"),
        ({"backbone": "./missing.pt", "architecture": "resnet18"}, "missing.pt .* does not exist"),
        ({"backbone": "./weights.pt"}, "and a timm name in `architecture`"),
        ({"backbone": "my net"}, "expected a timm name, hf-hub:OWNER/NAME, module:function"),
    ],
)
def test_an_unusable_part_is_refused_before_any_run(edit, message, tmp_path):
    task = write_user_task(tmp_path / "task", "classification")
    synthetic_tasks.edit_yaml(
        task,
        lambda content: (content if "metric" in edit else content["tracks"]["finetune"]).update(
            edit
        ),
    )
    with pytest.raises(GeoshiftError, match=message):
        geoshift.bench(task=task, methods=["dann"], out=tmp_path / "runs", **SINGLE_RUN)
    assert not list(tmp_path.glob("runs/**/record.json"))


def test_a_map_model_with_an_import_path_needs_trust(tmp_path):
    task = dense_tasks.write_dense_task(tmp_path, "segmentation")
    write_parts(tmp_path)
    settings = {"track.backbone": "User_parts:Backbone", "track.stride": 8}
    files = geoshift.adapt(task=task, out=tmp_path / "maps", settings=settings, quiet=True).files
    [model] = [file for file in files if file.suffix == ".safetensors"]
    del sys.modules["User_parts"]
    with pytest.raises(GeoshiftError, match=r"User_parts:Backbone.*--trust-code"):
        geoshift.predict(model, tmp_path / "south", out=tmp_path / "new", quiet=True)
    assert "User_parts" not in sys.modules
    assert geoshift.predict(model, tmp_path / "south", out=tmp_path / "new", trust_code=True).files


@pytest.mark.system
def test_a_raster_dataset_is_cut_into_whole_tiles(tmp_path):
    task = write_user_task(tmp_path, "segmentation")
    rng, profile = (
        np.random.default_rng(0),
        {"crs": "EPSG:32633", "transform": from_origin(5e5, 5e6, 10, 10)},
    )
    mask = rng.integers(0, 3, (140, 170), np.uint8)
    image = (80 * mask[..., None] + rng.integers(0, 40, (140, 170, 3))).astype(np.uint8)
    dense_tasks.save_raster(tmp_path / "data" / "image.tif", image, **profile)
    dense_tasks.save_raster(tmp_path / "data" / "mask.tif", mask, **profile)
    options = {
        "dataset": "User_parts:build_raster_dataset",
        "options": {},
        "tile": 32,
        "scale": 255,
    }
    store = dense_tasks.open_domain_store(dense_tasks.update_north_domain(task, **options))
    assert len(store.scenes) == 4 * 5
    for scene, labels in zip(store.scenes, store.labels, strict=True):
        assert np.array_equal((255 * scene[..., 0].astype(float)).round() // 80, labels)
    dataset = sys.modules["User_parts"].build_raster_dataset(str(tmp_path / "data"))
    assert len(geoshift.DomainDataModule(dataset, tile_size=32).datasets["source"][0]) == 4 * 5


@pytest.mark.parametrize(
    ("file_name", "prefix"), [("Net.safetensors", ""), ("Net.ckpt", "model.backbone.")]
)
def test_a_checkpoint_file_gives_the_weights_and_is_in_the_identity(
    file_name, prefix, scenes, tmp_path
):
    file, identities = scenes.parent / file_name, []
    keys = {"backbone": f"./{file_name}", "architecture": "test_resnet", "pretrained": True}
    synthetic_tasks.edit_yaml(scenes, lambda task: task["tracks"]["finetune"].update(keys))
    for seed in 0, 1:
        torch.manual_seed(seed)
        state = timm.create_model("test_resnet").state_dict()
        content = {prefix + name: tensor for name, tensor in state.items()}
        torch.save({"state_dict": content}, file) if prefix else save_file(content, file)
        backbone = build_timm_backbone(load_task(scenes).tracks["finetune"], RGB)
        assert all(torch.equal(state[name], value) for name, value in backbone.state_dict().items())
        [record] = geoshift.bench(
            task=scenes,
            track="finetune",
            methods=["dann"],
            out=tmp_path / "runs",
            save_weights=True,
            **SINGLE_RUN,
        )
        assert str(tmp_path) not in record.model_dump_json()
        identities.append(record.identity)
    assert identities[0] != identities[1]
    file.unlink()
    assert geoshift.load_model(next(tmp_path.glob("runs/**/record.json")).parent).method.network


def build_track(**keys):
    content = synthetic_tasks.FINETUNE | {"size": 32} | keys
    return validate_model(Track, content, "track")


def test_a_checkpoint_of_another_network_or_with_code_is_refused(tmp_path):
    state = timm.create_model("test_resnet", in_chans=4).state_dict()
    twins = {
        f"{side}.{name}": value for side in ("student", "teacher") for name, value in state.items()
    }
    for index, (content, message) in enumerate(
        [
            (dict(list(state.items())[:9]), "is not a whole test_resnet"),
            (twins, "several backbones, under student. and teacher."),
            (state, "are for 4 bands, not 3"),
            ({"callback": yaml.SafeLoader}, "must hold the tensors of a test_resnet"),
        ]
    ):
        torch.save(content, file := tmp_path / f"{index}.pt")
        with pytest.raises(GeoshiftError, match=message):
            build_timm_backbone(build_track(backbone=str(file), architecture="test_resnet"), RGB)


@pytest.mark.system
def test_a_hub_name_gives_the_weights_of_its_repository():
    names = "hf-hub:timm/resnet18.a1_in1k", "resnet18.a1_in1k"
    actual, expected = (build_timm_backbone(build_track(backbone=name), RGB) for name in names)
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())


def build_image_inputs(**track_keys):
    rng = np.random.default_rng(0)
    source, target = rng.random((2, 16, 32, 32, 3))
    keys = synthetic_tasks.TINY_RESNET | track_keys
    return synthetic_tasks.make_training_inputs(source, np.arange(16) % 2, target, **keys)


@pytest.mark.parametrize("name", ["cbst", "adda", "tent", "mean-teacher"])
@pytest.mark.parametrize("keys", [{"lora": {"rank": 2}}, {"freeze_encoder": True}], ids=str)
def test_no_stage_changes_the_weights_of_a_frozen_backbone(name, keys):
    inputs = build_image_inputs(**keys)
    untrained = synthetic_tasks.train_method(
        "tent", build_image_inputs(**keys, iterations=1, optimizer={"name": "sgd", "lr": 1e-30})
    )
    method = synthetic_tasks.train_method(name, inputs)
    synthetic_tasks.predict_probabilities(method, inputs)
    initial, trained = (dict(m.network.named_parameters()) for m in (untrained, method))
    changed = {key for key in initial if not torch.allclose(initial[key], trained[key], atol=1e-9)}
    changed_in_encoder = {key for key in changed if key.startswith("encoder.")}
    assert changed - changed_in_encoder
    assert all("lora_" in key for key in changed_in_encoder)
    assert bool(changed_in_encoder) == ("lora" in keys)
    if "freeze_encoder" in keys and name != "tent":
        assert not any(method.network.encoder.model.bn1.running_mean)


def test_lora_targets_select_layers_by_name():
    keys = {"backbone": "test_vit", "lora": {"targets": ["qkv"]}}
    model = synthetic_tasks.train_method("source-only", build_image_inputs(**keys)).network.encoder
    assert {name.split(".")[4] for name, p in model.named_parameters() if p.requires_grad} == {
        "qkv"
    }
    with pytest.raises(
        GeoshiftError, match=r"is named 'query'\. The backbone has fc1, fc2, proj, qkv"
    ):
        synthetic_tasks.train_method(
            "dann", build_image_inputs(**keys | {"lora": {"targets": ["query"]}})
        )


def test_a_track_clips_and_accumulates_in_every_stage():
    norms, history = [], TrainingHistory()

    def record_norm(optimizer, *_):
        gradients = [p.grad for group in optimizer.param_groups for p in group["params"]]
        norms.append(torch.nn.utils.get_total_norm([g for g in gradients if g is not None]).item())

    inputs = build_image_inputs(gradient_clip_val=0.01, accumulate_grad_batches=3)
    with register_optimizer_step_post_hook(record_norm):
        method = synthetic_tasks.train_method("cbst", inputs, history)
    assert norms == pytest.approx([0.01] * 6, rel=1e-3)
    assert method.network.neck[1].num_batches_tracked == 18
    assert [len(history.loss_curves[f"stage{number}/task"]) for number in (1, 2)] == [3, 3]
