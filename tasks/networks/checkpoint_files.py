"""Backbone weights from a local checkpoint file."""

from collections import Counter
from pathlib import Path
from typing import Any

import timm
from timm.models import load_state_dict
from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn

from geoshift.tasks.core.errors import GeoshiftError


def load_checkpoint_backbone(file: Path, architecture: str, **options: Any) -> Any:
    """Build the timm model `architecture` with the tensors in `file`. No pickled code is run.

    The names of the tensors may have a common prefix, such as `backbone.`, and the file may hold
    other tensors, such as those of a head. The stem keeps the file's number of bands.
    """
    state = load_state_dict(str(file), use_ema=False, weights_only=True)
    template: Any = timm.create_model(architecture, num_classes=0, **options)
    stem = template.pretrained_cfg["first_conv"]
    stem_key = f"{stem if isinstance(stem, str) else stem[0]}.weight"
    prefixes = [key.removesuffix(stem_key) for key in state if f".{key}".endswith(f".{stem_key}")]
    # Inner layers may be named like the stem, so a prefix must lead to most of the other names.
    names = template.state_dict().keys()
    counts = Counter({prefix: sum(prefix + name in state for name in names) for prefix in prefixes})
    best = [prefix for prefix, count in counts.items() if count == max(counts.values())]
    if len(best) != 1:
        cause = f"several backbones, under {' and '.join(best)}" if best else f"no '{stem_key}'"
        raise GeoshiftError(f"{file} must hold one {architecture}, but it has {cause}.")
    state = {key.removeprefix(best[0]): state[key] for key in state if key.startswith(best[0])}
    band_count = state[stem_key].shape[1]
    model: Any = timm.create_model(architecture, num_classes=0, in_chans=band_count, **options)
    if isinstance(model, VisionTransformer):
        state = checkpoint_filter_fn(state, model)  # resizes the position embedding
    if missing_keys := model.load_state_dict(state, strict=False).missing_keys:
        raise GeoshiftError(f"{file} is not a whole {architecture}: it lacks '{missing_keys[0]}'.")
    if band_count != 3:
        model.pretrained_cfg = model.pretrained_cfg | {"band_count": band_count}
    return model
