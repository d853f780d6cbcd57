"""Decoding with a cache that grows by copying."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

from programs.common import Round, inference, new_model, random_tokens, seeded


def decode() -> Round:
    """A 0.5-billion-parameter Llama that fills a batch's cache and then extends it."""
    config = LlamaConfig(
        hidden_size=2048, intermediate_size=5632, num_hidden_layers=8, num_attention_heads=16
    )
    model = new_model(LlamaForCausalLM, config).bfloat16().eval()

    @inference
    def run(seed: int) -> list[torch.Tensor]:
        dice = seeded(seed)
        tokens, cache = random_tokens(dice.randint(8, 64), dice.randint(128, 1024)), None
        for _ in range(6):
            output = model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1)
            tokens, cache = output.logits.argmax(-1), output.past_key_values
        return [output.logits]

    return run
