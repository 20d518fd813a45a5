"""The schema of a track: the training configuration that all methods on a board use."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from geoshift.tasks.core.imports import ImportPath, is_import_path
from geoshift.tasks.core.schema import LetterCase, Schema
from geoshift.tasks.core.tiling import Grid

SPECTRA, BIC = "spectra", "bic"  # fixed descriptors
SPECTRAL_SPATIAL = "spectral-spatial"
LIGHT_DECODER = "light"  # the decoder of a frozen track
MIN_TILE_CELLS = 4
OUTPUT_STRIDE = 4  # the approximate side, in pixels, of a prediction of that decoder
HUB_PREFIX = "hf-hub:"
CHECKPOINT_SUFFIXES = ".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".pth.tar"

DecoderName = Literal["unet", "deeplabv3plus", "segformer", "faster-rcnn", "light"]
ClassifierName = Literal["1-nn", "svm", "linear-svm", "logistic", "lda", "random-forest"]
UNWEIGHTED_CLASSIFIERS = "1-nn", "lda"  # these do not support sample weights


class OptimizerConfig(Schema):
    """An optimizer and its learning rate schedule."""

    name: Literal["sgd", "adamw"]
    lr: float = Field(gt=0)
    momentum: float = Field(default=0.9, ge=0, lt=1)  # Adam's first beta
    weight_decay: float = Field(default=0.0, ge=0)
    encoder_lr_factor: float = Field(default=1.0, ge=0)
    # `linear` keeps the learning rate constant for half of the iterations, then decays it to zero.
    schedule: Literal["constant", "cosine", "linear"] = "cosine"
    warm_up: float = Field(default=0.0, ge=0, lt=1)  # fraction of the iterations spent in warm-up


class AugmentationConfig(Schema):
    """The geometric augmentation that is applied to training images."""

    dihedral: bool = False  # flips and 90-degree rotations
    min_area: float = Field(default=1.0, gt=0, le=1)  # area fraction of the smallest random crop

    @property
    def is_geometric(self) -> bool:
        """Whether any geometric transform is enabled."""
        return self.dihedral or self.min_area < 1


class TranslatorConfig(Schema):
    """The size and training budget of image translators, separate from the task network."""

    width: int = Field(ge=1)
    downsamples: int = Field(ge=0, le=4)
    blocks: int = Field(ge=0)
    iterations: int = Field(ge=1)
    batch: int = Field(ge=1)
    optimizer: OptimizerConfig


class TilingConfig(Schema):
    """How scenes are split into tiles. Training tiles have the track's `size`."""

    overlap: float = Field(default=0.25, ge=0, le=0.75)
    # The side length of evaluation windows. It defaults to the track's `size`.
    window: int | None = Field(default=None, ge=8, le=4096)
    # The largest ratio of empty source tiles to those with boxes. The target cannot be filtered.
    background: float | None = Field(default=None, ge=0)


class DetectorConfig(Schema):
    """The anchor sizes and proposal counts of Faster R-CNN."""

    anchors: list[list[PositiveInt]] = Field(default=[[32], [64], [128], [256]], min_length=1)
    proposals: int = Field(default=512, ge=1)  # region proposals per tile area
    samples: int = Field(default=256, ge=4)  # proposals sampled to train the box head


class LoraConfig(Schema):
    """Low-rank adapters, which are trained while the backbone's own weights stay frozen."""

    rank: int = Field(default=8, ge=1, le=1024)
    alpha: int | None = Field(default=None, ge=1)  # updates are scaled by alpha / rank; 1 if unset
    dropout: float = Field(default=0.0, ge=0, lt=1)
    targets: list[str] = Field(default=[])  # layer names; all linear and convolutional if empty


class Track(Schema):
    """The network, optimizer and training budget of one board."""

    mode: Literal["finetune", "frozen"]
    backbone: Annotated[str, LetterCase.KEYWORD] = Field(max_length=1000)
    # The timm model whose weights a checkpoint file in `backbone` holds.
    architecture: Annotated[str | None, LetterCase.KEYWORD] = Field(None, pattern=r"^[\w.-]+$")
    pretrained: bool = True  # timm backbones only
    freeze_encoder: bool = False  # the backbone keeps its weights and its BatchNorm statistics
    lora: LoraConfig | None = None
    size: int | None = Field(default=None, ge=8, le=2048)  # image or tile size in pixels
    norm: Literal["l1", "l2"] | None = None  # scales each frozen vector to unit norm
    z_scores: bool = True  # frozen vectors are then standardized with source statistics
    classifier: ClassifierName | None = None  # fitted on frozen vectors instead of a trained head
    decoder: DecoderName | ImportPath | None = None
    # The stride of the decoder's coarsest feature map. Later layers are removed.
    stride: int = Field(default=32, ge=1)
    dilated: bool = False  # dilate those layers instead of removing them
    tiles: TilingConfig = TilingConfig()
    detector: DetectorConfig = DetectorConfig()
    width: int = Field(default=24, ge=1)  # channels of a decoder, or the spectral-spatial network
    band_stride: int = Field(default=2, ge=1)  # spectral stride of that network's first layer
    bottleneck: int = Field(default=256, ge=1)
    augment: AugmentationConfig = AugmentationConfig()
    optimizer: OptimizerConfig | None
    iterations: int = Field(ge=0)
    batch: int = Field(ge=2)  # samples per domain
    accumulate_grad_batches: int = Field(default=1, ge=1, le=1024)  # batches in each iteration
    gradient_clip_val: float | None = Field(default=None, gt=0)  # the largest gradient norm
    batch_norm: Literal["joint", "separate", "frozen"] = "joint"
    translator: TranslatorConfig | None = None

    @property
    def uses_timm(self) -> bool:
        return self.backbone not in (SPECTRA, BIC, SPECTRAL_SPATIAL)

    @property
    def uses_checkpoint_file(self) -> bool:
        is_name = self.backbone.startswith(HUB_PREFIX) or is_import_path(self.backbone)
        return not is_name and self.backbone.lower().endswith(CHECKPOINT_SUFFIXES)

    @property
    def import_paths(self) -> list[str]:
        """The import paths of the user's code that builds the network."""
        return [path for path in (self.backbone, self.decoder) if path and is_import_path(path)]

    def without_weights(self) -> Self:
        """Return a track of the same network, which reads no pretrained weights to be built."""
        backbone = self.architecture or self.backbone
        return self.model_copy(
            update={"backbone": backbone, "architecture": None, "pretrained": False}
        )

    @property
    def uses_patch_features(self) -> bool:
        """Whether methods read a map of frozen features in place of each scene."""
        return self.decoder == LIGHT_DECODER

    @property
    def cell_size(self) -> int:
        """The side, in pixels of a scene, of one position of the network's input."""
        return self.stride if self.uses_patch_features else 1

    @property
    def outputs_per_cell(self) -> int:
        """The number of predictions along each side of a cell."""
        return max(round(self.cell_size / OUTPUT_STRIDE), 1)

    def build_grid(self, evaluation: bool = False) -> Grid:
        """Return the grid of training tiles, or of evaluation windows. Its unit is a cell."""
        assert self.size is not None
        side = (evaluation and self.tiles.window) or self.size
        return Grid(side // self.cell_size, self.tiles.overlap)

    @model_validator(mode="before")
    @classmethod
    def _apply_dependent_defaults(cls, content: Any) -> Any:
        """Separate the domains with a `decoder`, and disable training with a `classifier`."""
        if isinstance(content, dict) and content.get("decoder"):
            return {"batch_norm": "separate", **content}
        if isinstance(content, dict) and content.get("classifier"):
            return content | {"optimizer": None, "iterations": 0, "batch": 1024}
        return content

    @model_validator(mode="after")
    def _validate_backbone(self) -> Self:
        name = self.backbone
        if self.uses_checkpoint_file != bool(self.architecture):
            raise ValueError(
                "a checkpoint file in `backbone` and a timm name in `architecture`, such as "
                f"resnet50, need each other, got '{name}' and {self.architecture}"
            )
        if self.uses_checkpoint_file and not self.pretrained:
            raise ValueError(f"`pretrained: false` would ignore the checkpoint file '{name}'")
        is_timm_name = not (self.uses_checkpoint_file or is_import_path(name))
        if is_timm_name and not re.fullmatch(rf"[\w.-]+|{HUB_PREFIX}[\w.-]+/[\w.@-]+", name):
            raise ValueError(
                f"backbone: expected a timm name, {HUB_PREFIX}OWNER/NAME, module:function or a "
                f"file that ends in {', '.join(CHECKPOINT_SUFFIXES)}, got '{name}'"
            )
        if self.uses_timm and self.pretrained and is_timm_name and not re.search("[.:]", name):
            raise ValueError(f"pin the weights of '{name}', as in resnet18.tv_in1k")
        if (self.lora or self.freeze_encoder) and (self.mode == "frozen" or not self.uses_timm):
            raise ValueError(
                "`lora` and `freeze_encoder` need `mode: finetune` and an image backbone, "
                f"got the mode '{self.mode}' and the backbone '{name}'"
            )
        if self.lora and self.freeze_encoder:
            raise ValueError("`lora` already freezes the backbone. Remove `freeze_encoder`")
        return self

    @model_validator(mode="after")
    def _validate_mode(self) -> Self:
        frozen = self.mode == "frozen"
        if self.backbone in ((SPECTRAL_SPATIAL,) if frozen else (SPECTRA, BIC)):
            raise ValueError(f"the backbone '{self.backbone}' has no {self.mode} mode")
        if frozen and (self.augment.is_geometric or self.translator):
            raise ValueError("a frozen track has no images to augment or translate")
        if not frozen and (self.norm or self.classifier or not self.z_scores):
            raise ValueError("`norm`, `z_scores` and `classifier` are only for a frozen track")
        if not self.classifier and not (self.optimizer and self.iterations):
            raise ValueError("set an `optimizer` and 1 or more `iterations`, or a `classifier`")
        return self

    @model_validator(mode="after")
    def _validate_decoder(self) -> Self:
        if self.decoder is None:
            return self
        mode = "frozen" if self.uses_patch_features else "finetune"
        if self.mode != mode or not self.uses_timm:
            raise ValueError(
                f"the decoder '{self.decoder}' needs `mode: {mode}` and a timm backbone, "
                f"got the mode '{self.mode}' and the backbone '{self.backbone}'"
            )
        if self.norm or self.classifier:
            raise ValueError("`norm` and `classifier` are for feature vectors, not for a decoder")
        strides = (8, 16) if self.decoder == "deeplabv3plus" else (8, 16, 32)
        if self.stride not in strides and not self.uses_patch_features:
            raise ValueError(f"stride: {self.decoder} takes one of {strides}, got {self.stride}")
        if any(side and side % self.stride for side in (self.size, self.tiles.window)):
            raise ValueError(
                f"`size` and `tiles.window` must be multiples of {self.stride}, "
                f"got {self.size} and {self.tiles.window}"
            )
        if self.size and self.size < MIN_TILE_CELLS * self.cell_size:
            raise ValueError(
                f"`size` must be at least {MIN_TILE_CELLS} times `stride`, {self.stride}, "
                f"got {self.size}"
            )
        anchors = self.detector.anchors
        has_equal_lengths = len(set(map(len, anchors))) == 1 and anchors[0]
        if self.decoder == "faster-rcnn" and (
            not has_equal_lengths or 2 ** (len(anchors) + 1) > self.stride
        ):
            raise ValueError(
                "detector.anchors: expected lists of equal length, one for each feature map from "
                f"the finest used (stride 4 at least) to the coarsest (stride {self.stride})"
            )
        return self
