"""Low-rank adaptation (LoRA; Hu et al., 2022) of a backbone, through peft."""

from torch import nn

from geoshift.tasks.config.track import LoraConfig
from geoshift.tasks.core.errors import GeoshiftError


def add_lora_adapters(backbone: nn.Module, config: LoraConfig) -> None:
    """Freeze `backbone`, and add a trainable adapter to each layer that `config` selects."""
    try:
        import peft
    except ModuleNotFoundError as error:
        raise GeoshiftError(
            f"`lora` needs peft ({error}). In the checkout, run: pip install '.[lora]'"
        ) from None

    names = [
        name
        for name, layer in backbone.named_modules()
        if isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv2d) and layer.groups == 1)
    ]
    matches = {
        target: [name for name in names if f".{name}".endswith(f".{target}")]
        for target in config.targets
    }
    if unmatched := [target for target, matched in matches.items() if not matched]:
        suffixes = sorted({name.rpartition(".")[2] for name in names})
        raise GeoshiftError(
            f"lora.targets: no linear or convolutional layer is named '{unmatched[0]}'. The "
            f"backbone has {', '.join(suffixes)}."
        )
    peft_config = peft.LoraConfig(
        r=config.rank,
        lora_alpha=config.alpha or config.rank,
        lora_dropout=config.dropout,
        target_modules=config.targets or names,
    )
    peft.inject_adapter_in_model(peft_config, backbone)
