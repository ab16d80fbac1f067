"""The policy on a virtual clock."""

import math
import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cluster_rig import uneven_costs
from tests.cluster.simulation import Simulation


def cluster(speeds, seed=0, noise=0.0, **traits):
    simulation = Simulation(noise, seed)
    for number, speed in random.Random(seed).sample(list(enumerate(speeds)), len(speeds)):
        simulation.add(f"w{number}", speed, **traits)
    return simulation


def cost_of(machine, kind="work"):
    return sum(ticket.cost for ticket in machine.done if ticket.pool.task_type.kind == kind)


def test_the_policy_needs_no_dask():
    script = "import sys, gpubio.cluster.policy; print({'dask', 'distributed', 'asyncio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("speeds", [(100, 10, 1, 1), (1000, 10, 1, 1), (1, 1, 1, 1), (100, 50, 30, 3)])
@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("seed", range(3))
def test_uneven_chunks_take_about_the_ideal_time(speeds, threads, seed):
    simulation = cluster(speeds, seed, noise=0.1, threads=threads)
    simulation.submit(uneven_costs(200 * threads, 20 * sum(speeds) * threads, seed))
    assert simulation.run() <= 1.05 * 20


@given(st.lists(st.floats(0.01, 30), min_size=1, max_size=6), st.integers(10, 120), st.integers(0, 1000))
def test_adding_boards_never_makes_a_job_slower(boards, chunks, seed):
    simulation = cluster([100, *boards], seed)
    for _ in range(2):  # unmeasured, then measured
        simulation.submit(uneven_costs(chunks, 100 * 20, seed))
        assert simulation.run() <= 1.01 * 20


@given(st.data())
def test_any_job_ends_with_each_task_done_once(data):
    simulation, machines = Simulation(noise=0.5), []
    for number in range(data.draw(st.integers(1, 5))):
        speeds = {kind: data.draw(st.floats(0.5, 200)) for kind in "ab"}
        traits = {"threads": data.draw(st.integers(1, 5)), "memory": data.draw(st.integers(1, 100)) if number else 100}
        machines.append(simulation.add(f"w{number}", speeds, **traits))
        if number and (fault := data.draw(st.sampled_from([None, simulation.kill, simulation.freeze]))):
            simulation.at(data.draw(st.floats(0, 3)), fault, machines[-1])
    machines[0].speeds = {"a": 50, "b": 5}
    submitted = 0
    for _ in range(data.draw(st.integers(1, 3))):
        job = None
        for kind in "ab":
            costs = data.draw(st.lists(st.floats(0.001, 30), min_size=1, max_size=20))
            job = simulation.submit(costs, job, kind, memory=lambda cost: int(3 * cost))
            submitted += len(costs)

    simulation.run(limit=600)

    done = [ticket for machine in machines for ticket in machine.done]
    assert len(done) == len(set(done)) == submitted
    assert all(machine.peak_memory <= machine.worker.memory for machine in machines)


def test_each_device_takes_the_kind_that_suits_it():
    simulation = Simulation()
    gpu = simulation.add("gpu", {"filter": 100, "refine": 2}, gpu=True)
    cpu = simulation.add("cpu", {"filter": 2, "refine": 2}, threads=2)
    job = simulation.submit([10] * 200, kind="filter", gpu=True)
    simulation.submit([0.4] * 200, job, kind="refine", gpu=True)
    assert simulation.run() <= 1.1 * 20  # the trials of the other kind are not free
    assert cost_of(gpu, "filter") > 0.97 * 2000
    assert cost_of(cpu, "refine") > 0.95 * 80


def test_a_gpu_is_kept_from_cpu_work_only_if_its_machine_has_a_cpu_worker():
    simulation = Simulation()
    paired = simulation.add("box-gpu0", 1, gpu=True, machine="box")
    simulation.add("box", 1, machine="box")
    alone = simulation.add("other", 1, gpu=True, machine="other")
    simulation.submit([0.1] * 40)
    simulation.run()
    assert alone.done and not paired.done


def test_light_tasks_go_to_the_cpu_beside_the_fastest_gpu():
    simulation = Simulation()
    simulation.add("box-gpu0", 100, gpu=True, machine="box")
    beside = simulation.add("box", 2, machine="box")
    simulation.add("board", 1, machine="board")
    job = simulation.submit([1] * 500, gpu=True)
    simulation.run()
    assert job.leaders == [beside.worker]


def test_transfer_time_counts():
    simulation = Simulation()
    simulation.add("near", 100)
    far = simulation.add("far", 100, transfer=0.1)  # its link carries a tenth of what it could compute
    simulation.submit(uneven_costs(200, 110 * 20))
    assert simulation.run() <= 1.05 * 20
    assert cost_of(far) == pytest.approx(10 * 20, rel=0.2)
    assert far.worker.speeds["work", False].rate == pytest.approx(10)


def test_large_tasks_go_where_they_fit_even_if_that_is_slow():
    simulation = Simulation()
    fast = simulation.add("gpu", 100, gpu=True, memory=1000, gpu_memory=5)
    roomy = simulation.add("cpu", 1, memory=1000)
    simulation.submit([1] * 100 + [9, 10], memory=int, gpu=True)
    simulation.run()
    assert max(ticket.cost for ticket in fast.done) == 1
    assert {9, 10} <= {ticket.cost for ticket in roomy.done}


def test_jobs_share_a_cluster_each_in_its_own_mode():
    simulation = Simulation()
    gpu = simulation.add("gpu", 100, gpu=True)
    first, second = simulation.add("a", 10), simulation.add("b", 10)
    anywhere = simulation.submit([1] * 600, gpu=True)
    named = simulation.submit([1] * 20, gpu=True, workers=("a",))
    on_gpu = simulation.submit([1] * 100, gpu=True, device="gpu")
    simulation.run()
    served = {machine: {ticket.pool.job for ticket in machine.done} for machine in (gpu, first, second)}
    assert served == {gpu: {anywhere, on_gpu}, first: {anywhere, named}, second: {anywhere}}


def test_a_short_job_does_not_wait_for_a_long_one():
    simulation = cluster([10, 10])
    simulation.submit([1] * 2000)
    short = []
    simulation.at(10, lambda: short.append(simulation.submit([1] * 40)))
    simulation.run()
    assert simulation.ended[short[0]] - 10 <= 1.2 * 4  # 2 s of work, on half of the cluster


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_losing_a_worker_costs_only_its_share(fault):
    simulation = Simulation()
    simulation.add("steady", 10)
    simulation.at(5, getattr(simulation, fault), simulation.add("lost", 10))
    simulation.submit([1] * 200)
    assert simulation.run() <= 1.03 * 15


def test_a_worker_that_joins_late_is_used():
    simulation = cluster([1])
    simulation.at(5, simulation.add, "late", 99)
    simulation.submit([1] * 1005)
    assert simulation.run() <= 1.05 * 15


def test_a_worker_that_was_slow_once_is_tried_again():
    simulation = cluster([10])
    recovering = simulation.add("recovering", 0.2)
    simulation.at(1, recovering.speeds.update, work=10)
    simulation.submit([1] * 5)
    simulation.run()
    simulation.submit([1] * 5)
    simulation.run()
    simulation.now += 60
    simulation.submit([1] * 20)
    assert simulation.run() <= 1.2


def test_a_task_that_is_harder_than_its_cost_says_is_not_restarted_at_once():
    simulation = cluster([1, 1])
    simulation.submit([1] * 20)
    simulation.run()
    for machine in simulation.machines.values():
        machine.speeds["work"] = 1 / 3
    simulation.submit([1])
    assert simulation.run() == pytest.approx(3, abs=0.1)
    assert simulation.moves == 0


def test_time_left_is_told_once_a_speed_is_known():
    simulation, seen = cluster([100, 10]), []
    job = simulation.submit(uneven_costs(400, 110 * 20))
    assert simulation.policy.time_left(job) is None
    simulation.at(8, lambda: seen.append(simulation.policy.time_left(job)))
    simulation.run()
    assert seen == [pytest.approx(12, rel=0.1)]


def test_costs_that_say_nothing_still_run():
    simulation = cluster([1, 1])
    simulation.submit([0, -1, math.nan, math.inf, 1e-300, 1])
    simulation.run(limit=10)
    assert sum(len(machine.done) for machine in simulation.machines.values()) == 6


@pytest.mark.parametrize(("seconds", "helped"), [(3, False), (30, True)])
def test_a_worker_that_adds_little_stays_out_of_short_jobs(seconds, helped):
    world = Simulation()
    world.add("fast", 100)
    boards = [world.add("slow", 3, promise=0.03), world.add("stopped most of the time", 3, sluggish=True)]
    job = world.submit([10] * 10 * seconds)
    world.run()
    assert [bool(board.done) for board in boards] == [helped] * 2
    assert world.ended[job] < seconds * (0.99 if helped else 1.02)


def test_a_task_is_not_given_to_a_worker_that_its_inputs_would_reach_too_late():
    world = Simulation()
    near, far = world.add("near", 10), world.add("far", 10)
    world.submit([1] * 10)
    world.run()
    job = world.submit([1] * 20)
    for pool in job.pools.values():
        for heap in pool._heaps.values():
            for ticket in heap:
                ticket.fetch_time = lambda worker: 8.0 * (worker is far.worker)  # 100 MB over 100 Mbit
    before = len(near.done)
    world.run()
    assert len(near.done) - before == 20
