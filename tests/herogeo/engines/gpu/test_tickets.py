"""The kernels' ticket protocol under concurrency, which Triton's interpreter never gives it.

A simulated card holds only a few programs at once, starts them in any order, and interleaves them at random
between any two accesses to memory. The programs follow `kernels._claim` and `_finish`, on a real schedule.
"""

import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from herogeo.engines import synthetic
from herogeo.engines.gpu import work as gpu_work


class Deadlock(Exception):
    pass


class EarlyRead(Exception):
    pass


def simulate(work, downwards, resident, seed, draws_tickets=True, waits_for=lambda tiles: 2 * tiles):
    """A row is ready when nothing is left to write to it: two halves upwards, all gradients downwards."""
    queue = (work.downwards if downwards else work.upwards).tolist()

    def rows(first, end, _, first_row, __):
        """What a program of this tile reads, and what it writes."""
        own = list(range(first_row, first_row + end - first))
        children = work.edge_row[work.job_edges[first] : work.job_edges[end]].tolist()
        return (own, children) if downwards else (children, own)

    unwritten = Counter(row for tile in queue for row in 2 * rows(*tile)[1])
    counters = Counter()

    def program(program_id):
        ticket = counters["tickets"] if draws_tickets else program_id
        counters["tickets"] += 1
        tile = queue[ticket // 2]
        yield "working"
        while counters["finished"] < waits_for(tile[-1]):
            yield "waiting"
        reads, writes = rows(*tile)
        for row in reads:
            if unwritten[row]:
                raise EarlyRead
            yield "working"
        for row in writes:
            unwritten[row] -= 1
            yield "working"
        counters["finished"] += 1

    generator = random.Random(seed)
    unstarted = generator.sample(range(2 * len(queue)), 2 * len(queue))
    # Speeds differ a hundredfold, so that some programs fall far behind.
    speeds, blocked = {}, set()
    while unstarted or speeds:
        while unstarted and len(speeds) < resident:
            speeds[program(unstarted.pop())] = 100 ** generator.random()
        if not (runnable := [one for one in speeds if one not in blocked]):
            raise Deadlock
        (chosen,) = generator.choices(runnable, [speeds[one] for one in runnable])
        state = next(chosen, "finished")
        if state == "waiting":
            blocked.add(chosen)
        elif state == "finished":
            del speeds[chosen]
            blocked.clear()
    assert not any(unwritten.values()) and counters["finished"] == 2 * len(queue)


def work_in(parts):
    forest = synthetic.joined([synthetic.articles(3, 25), synthetic.spine(8), synthetic.fan(20)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpu_work, "_NODES_A_PART", 1)
        return gpu_work.divide(forest, synthetic.LEAVES, synthetic.SETS, parts)[0]


@given(st.integers(1, 3), st.booleans(), st.sampled_from([1, 2, 3, 7, 40]), st.integers(0, 10**6))
def test_no_interleaving_deadlocks_or_reads_too_early(parts, downwards, resident, seed):
    simulate(work_in(parts), downwards, resident, seed)


@pytest.mark.parametrize("downwards", [False, True])
def test_the_simulation_catches_a_broken_protocol(downwards):
    work = work_in(1)
    with pytest.raises(Deadlock):
        simulate(work, downwards, 3, 0, draws_tickets=False)
    with pytest.raises(EarlyRead):
        for seed in range(20):
            simulate(work, downwards, 7, seed, waits_for=lambda tiles: 2 * tiles - 1)
