"""Serving on several streams."""

import torch
from transformers import BertConfig, BertModel

from programs.common import Round, inference, new_model, new_stream, random_tokens, seeded


def serve(stream_count: int = 3, requests: int = 6) -> Round:
    """BERT, answering requests of any shape on each stream in turn."""
    model = new_model(BertModel, BertConfig()).half().eval()
    streams = [new_stream() for _ in range(stream_count)]

    @inference
    def run(seed: int) -> list[torch.Tensor]:
        dice, results = seeded(seed), []
        torch.cuda.synchronize()
        for request in range(requests):
            stream = streams[request % stream_count]
            # A stream takes its next request when it has answered the last.
            stream.synchronize()
            with torch.cuda.stream(stream):
                tokens = random_tokens(dice.randint(64, 512), dice.randint(128, 512))
                results.append(model(tokens).pooler_output)
        torch.cuda.synchronize()
        return results

    return run
