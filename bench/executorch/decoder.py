"""A small Llama-like decoder with a KV cache."""

# mypy: allow-subclassing-any, no-warn-return-any

import torch
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY = 4096
CONTEXT = 256
WIDTH = 256
HEADS = 8
LAYERS = 4


class Layer(nn.Module):
    keys: Tensor
    values: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.RMSNorm(WIDTH)
        self.attention_in = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.attention_out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.mlp_norm = nn.RMSNorm(WIDTH)
        self.mlp_in = nn.Linear(WIDTH, 6 * WIDTH, bias=False)
        self.mlp_out = nn.Linear(3 * WIDTH, WIDTH, bias=False)
        for cache in ("keys", "values"):
            self.register_buffer(cache, torch.zeros(1, HEADS, CONTEXT, WIDTH // HEADS))

    def forward(self, x: Tensor, positions: Tensor, visible: Tensor) -> Tensor:
        heads = self.attention_in(self.attention_norm(x)).unflatten(-1, (3 * HEADS, -1))
        query, key, value = heads.transpose(1, 2).chunk(3, dim=1)
        self.keys[:, :, positions] = key
        self.values[:, :, positions] = value
        mixed = functional.scaled_dot_product_attention(query, self.keys, self.values, visible)
        x = x + self.attention_out(mixed.transpose(1, 2).flatten(2))
        gate, up = self.mlp_in(self.mlp_norm(x)).chunk(2, dim=-1)
        return x + self.mlp_out(functional.silu(gate) * up)


class Decoder(nn.Module):
    """Takes tokens and their positions, and gives the logits of the next token."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm = nn.RMSNorm(WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x = self.tokens(tokens) + self.positions(positions)
        visible = torch.arange(CONTEXT) <= positions[:, None]
        for layer in self.layers:
            x = layer(x, positions, visible)
        return self.head(self.norm(x[:, -1]))
