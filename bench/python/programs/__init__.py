"""Real programs with random weights. Each call of one is a round of steps, drawn from a seed."""

from collections.abc import Callable

from programs.common import Round
from programs.decoding import decode
from programs.graphs import graphs
from programs.serving import serve
from programs.sharded import fsdp
from programs.training import train

__all__ = ["PROGRAMS", "train"]

PROGRAMS: dict[str, Callable[[], Round]] = {
    "train": train,
    "decode": decode,
    "graphs": graphs,
    "fsdp": fsdp,
    "serve": serve,
}
