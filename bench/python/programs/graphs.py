"""Decoding as model servers do it: prompts run eagerly, and each later token replays a graph."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional

from programs.common import Round, inference, new_model, random_tokens, seeded

WIDTH, HEADS, LAYERS, VOCABULARY = 2048, 16, 8, 32000
LONGEST = 512
BATCHES = (64, 48, 32, 24, 16, 8)


class _Layer(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(WIDTH)
        self.project = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.mix = nn.Linear(WIDTH, WIDTH, bias=False)
        self.feed = nn.Sequential(
            nn.RMSNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.SiLU(), nn.Linear(4 * WIDTH, WIDTH)
        )
        shape = (2, max(BATCHES), HEADS, LONGEST, WIDTH // HEADS)
        self.cache = torch.zeros(shape, dtype=torch.bfloat16)

    def forward(self, x: torch.Tensor, places: torch.Tensor, visible: torch.Tensor) -> Any:
        parts = self.project(self.norm(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        cache = self.cache[:, : len(x)]
        cache[:, :, :, places] = parts[1:]
        heads = functional.scaled_dot_product_attention(parts[0], cache[0], cache[1], visible)
        x = x + self.mix(heads.transpose(1, 2).flatten(2))
        return x + self.feed(x)


class _Decoder(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(_Layer() for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)

    def forward(self, tokens: torch.Tensor, places: torch.Tensor) -> Any:
        """The next token of each sequence."""
        visible = torch.arange(LONGEST, device=places.device) <= places[:, None]
        x = self.embed(tokens)
        for layer in self.layers:
            x = layer(x, places, visible)
        return self.head(x[:, -1:]).argmax(-1)


def graphs(steps: int = 32) -> Round:
    """A 0.5-billion-parameter decoder, with a graph for each batch size on one shared pool."""
    model = new_model(_Decoder).bfloat16().eval()
    tokens, place = random_tokens(max(BATCHES), 1), torch.zeros(1, dtype=torch.long, device="cuda")
    pool = torch.cuda.graph_pool_handle()
    captured = {batch: torch.cuda.CUDAGraph() for batch in BATCHES}

    def step(batch: int) -> None:
        tokens[:batch] = model(tokens[:batch], place)
        place.add_(1)

    with torch.no_grad():
        for batch, graph in captured.items():
            step(batch)
            with torch.cuda.graph(graph, pool=pool):
                step(batch)

    @inference
    def run(seed: int) -> list[torch.Tensor]:
        dice = seeded(seed)
        batch, length = dice.choice(BATCHES), dice.randint(32, LONGEST - steps)
        tokens[:batch] = model(random_tokens(batch, length), torch.arange(length, device="cuda"))
        place.fill_(length)
        results = []
        for _ in range(steps):
            captured[batch].replay()
            results.append(tokens[:batch].clone())
        return [torch.cat(results, 1)]

    return run
