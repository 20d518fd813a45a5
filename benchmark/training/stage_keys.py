"""Compute the cache key of each trained stage, from everything that the stage depends on."""

from geoshift.benchmark.runtime.code_hash import hash_code
from geoshift.benchmark.runtime.environment import describe_environment
from geoshift.methods import Method
from geoshift.methods.training.inputs import DomainPair, TrainingInputs
from geoshift.tasks.core.hashing import compute_digest
from geoshift.tasks.networks.backbones import hash_pretrained_weights, list_user_factories


class StageKeys:
    """Chains the cache keys of the stages of one run.

    Args:
        code_hash: The hash of the code that trains the stages.
    """

    def __init__(self, inputs: TrainingInputs, code_hash: str) -> None:
        self.inputs, self.conditions_hash = (
            inputs,
            compute_digest(code_hash, _hash_conditions(inputs)),
        )
        # `chain_hash` covers all earlier stages, and `source_hash` only those that translate.
        self.chain_hash = self.source_hash = compute_digest(self.conditions_hash, inputs.source_key)

    def add_stage(self, method: Method, pair: DomainPair | None) -> str:
        """Return the key of the next stage. With `pair`, it is the same in both directions."""
        method_class, context = type(method), method.context
        # A translator that does not use the network is independent of earlier network stages.
        parent_hash = (
            self.chain_hash
            if method_class.traits.trains_network or method_class.traits.reads_network
            else self.source_hash
        )
        visible_data = context.target and self.inputs.target_key, bool(context.source)
        key = compute_digest(
            [self.conditions_hash, pair.key] if pair else [parent_hash, *visible_data],
            [
                method_class.__qualname__,
                hash_code(method_class),
                context.steps.start,
                context.steps.stop,
            ],
            method.options.model_dump(mode="json"),
        )
        self.chain_hash = compute_digest(self.chain_hash, key)
        return key

    def add_translation(self, key: str) -> None:
        """Record that later stages read the source as translated by the stage `key`."""
        self.source_hash = compute_digest(self.source_hash, key, "translated")
        self.chain_hash = compute_digest(self.chain_hash, self.source_hash)


def _hash_conditions(inputs: TrainingInputs) -> str:
    return compute_digest(
        hash_code(type(inputs.kind), *list_user_factories(inputs.track)),
        describe_environment(inputs.source.device).comparison_key,
        hash_pretrained_weights(inputs.track, inputs.bands)
        if inputs.track.mode == "finetune"
        else None,
        [inputs.track.model_dump(mode="json"), inputs.bands, inputs.seed, inputs.kind.class_count],
    )
