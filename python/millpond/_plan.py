"""The planner: lifetimes in, offsets out. It runs on the host, and never starts CUDA."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

from millpond import _core


@dataclass(slots=True)
class PlanGap:
    """A time `[lower, upper)` when only the bytes `[window_start, window_end)` are needed."""

    lower: int
    upper: int
    window_start: int = 0
    window_end: int = 0


@dataclass(slots=True)
class PlanAlias:
    """Puts a buffer at `offset` inside the buffer with index `parent`."""

    parent: int
    offset: int = 0


@dataclass(slots=True)
class PlanBuffer:
    """`size` bytes that are live over `[lower, upper)`."""

    lower: int
    upper: int
    size: int | str
    _: KW_ONLY
    alignment: int = 1
    """Of the offset; any number from 1."""
    name: str = ""
    """For messages, which otherwise give the index."""
    offset: int | None = None
    """Fixes the offset. Where there are several memories, the buffer must also name its own."""
    hint: int | None = None
    """An offset to try first, such as that of an earlier plan."""
    gaps: Sequence[PlanGap] = ()
    memory: int | None = None
    """An index into `PlanProblem.memories`; if None, the planner chooses."""
    weight: float = 0
    """Buffers of higher weight get the earlier memories first."""
    alias: PlanAlias | None = None


@dataclass(slots=True)
class PlanMemory:
    """A memory to place buffers in. Its device need not exist here, and "cuda" is "cuda:0"."""

    device: str = "cpu"
    capacity: int | str | None = None
    name: str = ""


@dataclass(slots=True)
class PlanProblem:
    """What to plan. Memories come fastest first; none means one on the CPU, of any size."""

    buffers: Sequence[PlanBuffer]
    memories: Sequence[PlanMemory] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class PlanProgress:
    """The state of the search for one memory. `arena_bytes` is 0 until there is a plan."""

    memory: int
    arena_bytes: int
    lower_bound_bytes: int
    seconds: float


@dataclass(slots=True)
class PlanArena:
    """What one memory needs. No arena for its buffers is smaller than `lower_bound_bytes`."""

    device: str
    size: int
    alignment: int = 1
    lower_bound_bytes: int = 0


@dataclass(slots=True)
class PlanPlacement:
    """Where one buffer is."""

    memory: int
    offset: int
    size: int


@dataclass(slots=True)
class Plan:
    """An arena for each memory, and a placement for each buffer."""

    arenas: list[PlanArena]
    placements: list[PlanPlacement]
    optimal: bool = False
    """Each arena is proved to be the smallest that holds the buffers which were put in it."""


@dataclass(slots=True)
class _PlanOptions:
    time_limit_seconds: float
    work_budget: int | None
    threads: int
    first_fit: bool


def plan_memory(
    problem: PlanProblem,
    *,
    time_limit_seconds: float = 10,
    work_budget: int | None = None,
    threads: int = 0,
    first_fit: bool = False,
    progress: Callable[[PlanProgress], bool | None] | None = None,
) -> Plan:
    """Returns the best plan found, once it is proved optimal or the search is ended.

    Args:
        time_limit_seconds: A first plan is made however short this is.
        work_budget: Ends the search by work instead of time, so that one version of Millpond
            gives the same plan on every run and machine. A unit is about a millisecond.
        threads: 0 is all the cores that the process may use.
        first_fit: Stops at the first plan within each memory's capacity.
        progress: Called about ten times a second on the calling thread. Returning False ends
            the search with the best plan so far. Its exceptions, like Ctrl-C, are passed on.

    Raises:
        InvalidArgumentError: The problem is malformed.
        OutOfMemoryError: It is proved not to fit.
        NotFoundError: No fit was found in time.
    """

    def goes_on(memory: int, arena_bytes: int, lower_bound_bytes: int, seconds: float) -> bool:
        if progress is None:
            return True
        answer = progress(
            PlanProgress(
                memory=memory,
                arena_bytes=arena_bytes,
                lower_bound_bytes=lower_bound_bytes,
                seconds=seconds,
            )
        )
        return answer is None or bool(answer)

    _require(problem, PlanProblem)
    options = _PlanOptions(time_limit_seconds, work_budget, threads, first_fit)
    arenas, placements, optimal = _core.plan_memory(problem, options, goes_on)
    return Plan(
        [PlanArena(*arena) for arena in arenas],
        [PlanPlacement(*placement) for placement in placements],
        optimal,
    )


def check_plan(problem: PlanProblem, plan: Plan) -> None:
    """Checks any planner's plan: overlaps, alignments, offsets, aliases, memories and sizes.

    Raises:
        InvalidStateError: The plan is invalid; the message names the first fault.
        InvalidArgumentError: The problem is malformed.
    """
    _require(problem, PlanProblem)
    _require(plan, Plan)
    _core.check_plan(problem, plan)


def _require(value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"expected a {kind.__name__}, not {type(value).__name__}")
