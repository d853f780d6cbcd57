import _thread
import dataclasses
import random
import threading

import pytest

import millpond
from millpond import PlanAlias, PlanBuffer, PlanGap, PlanMemory, PlanProblem, plan_memory

CHAIN = [PlanBuffer(0, 2, "4KiB"), PlanBuffer(1, 3, 1024, alignment=256), PlanBuffer(2, 4, 4096)]


def endless_problem():
    """Mixed alignments keep the bound out of reach, so only a limit ends the search."""
    dice = random.Random(1)
    buffers = []
    for _ in range(400):
        lower = dice.randrange(100)
        upper, size = lower + dice.randint(1, 40), dice.randint(1, 5000)
        buffers.append(PlanBuffer(lower, upper, size, alignment=dice.choice([7, 96, 1000])))
    return PlanProblem(buffers)


def arena_size(*buffers):
    return plan_memory(PlanProblem(buffers)).arenas[0].size


def test_finds_and_proves_the_smallest_arena():
    plan = plan_memory(PlanProblem(CHAIN))
    assert plan.optimal
    assert plan.arenas == [millpond.PlanArena("cpu", 5120, 256, 5120)]
    assert [place.size for place in plan.placements] == [4096, 1024, 4096]


def test_each_field_reaches_the_planner():
    assert arena_size(PlanBuffer(0, 1, 10, offset=90)) == 100
    assert arena_size(PlanBuffer(0, 3, 10, gaps=[PlanGap(1, 2)]), PlanBuffer(1, 2, 10)) == 10
    assert arena_size(PlanBuffer(0, 3, 10, gaps=[PlanGap(1, 2, 0, 4)]), PlanBuffer(1, 2, 10)) == 14
    assert arena_size(PlanBuffer(-5, 1, 10), PlanBuffer(0, 1, 4, alias=PlanAlias(0, 6))) == 10
    for hints in ([0, 8], [8, 0]):
        plan = plan_memory(PlanProblem([PlanBuffer(0, 1, 8, hint=hint) for hint in hints]))
        assert [place.offset for place in plan.placements] == hints


def test_memories_need_not_exist_and_fill_by_weight():
    memories = [PlanMemory("cuda:7", "1KiB"), PlanMemory()]
    buffers = [PlanBuffer(0, 1, 1024, weight=weight) for weight in (1, 2)]
    plan = plan_memory(PlanProblem([*buffers, PlanBuffer(1, 2, 8, memory=1)], memories))
    assert [arena.device for arena in plan.arenas] == ["cuda:7", "cpu"]
    assert [place.memory for place in plan.placements] == [1, 0, 1]


def test_no_fit_names_the_memory_and_the_buffers():
    problem = PlanProblem([PlanBuffer(0, 1, 100, name="logits")], [PlanMemory("cpu", 99, "sram")])
    with pytest.raises(millpond.OutOfMemoryError, match="(?s)sram.*logits"):
        plan_memory(problem)


@pytest.mark.parametrize(
    ("buffer", "error", "message"),
    [
        (PlanBuffer(0, 1, -1), ValueError, r"buffers\[1\]\.size"),
        (PlanBuffer(0, 1, 2**64), ValueError, r"buffers\[1\]\.size"),
        (PlanBuffer(0, 1.5, 1), TypeError, r"buffers\[1\]\.upper"),
        (PlanBuffer(0, 1, 1, memory=2**32), ValueError, r"buffers\[1\]\.memory"),
        (PlanBuffer(0, 3, 1, gaps=[PlanGap(1, None)]), TypeError, r"\[1\]\.gaps\[0\]\.upper"),
        (PlanBuffer(2, 1, 1, name="backwards"), millpond.InvalidArgumentError, "backwards"),
    ],
)
def test_a_bad_field_is_named(buffer, error, message):
    with pytest.raises(error, match=message):
        plan_memory(PlanProblem([CHAIN[0], buffer]))


def test_the_checker_finds_an_overlap():
    problem = PlanProblem(CHAIN)
    plan = plan_memory(problem)
    millpond.check_plan(problem, plan)
    plan.placements[1] = dataclasses.replace(plan.placements[1], offset=plan.placements[0].offset)
    with pytest.raises(millpond.InvalidStateError, match="overlap"):
        millpond.check_plan(problem, plan)


def test_a_work_budget_gives_one_plan():
    problem = endless_problem()
    assert plan_memory(problem, work_budget=30, threads=1) == plan_memory(problem, work_budget=30)


def test_progress_can_end_the_search_with_the_best_plan():
    seen = []

    def progress(now):
        seen.append(now)
        return False if len(seen) > 1 and now.arena_bytes else None

    plan = plan_memory(endless_problem(), time_limit_seconds=1e6, progress=progress)
    assert seen[-1].lower_bound_bytes <= plan.arenas[0].size <= seen[-1].arena_bytes


def test_an_exception_from_progress_is_passed_on():
    with pytest.raises(ZeroDivisionError):
        plan_memory(endless_problem(), time_limit_seconds=1e6, progress=lambda _: 1 / 0)


def test_other_threads_run_and_ctrl_c_ends_the_search():
    problem = endless_problem()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, _thread.interrupt_main).start()
        plan_memory(problem, time_limit_seconds=1e6)
