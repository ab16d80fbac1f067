"""CPU threads and GPUs in one process: the policy on a virtual clock, then real threads under Dask."""

import heapq
import itertools
import threading
from contextlib import ExitStack

import dask.array
import dask.threaded
import numpy as np
import pytest

from gpubio.errors import GpubioError
from gpubio.graph.handover import to_dask
from gpubio.graph.tasks import work_task
from gpubio.graph.work import Placement, Work
from gpubio.runtime import devices
from gpubio.runtime.sharing import Gpu, Sharing
from gpubio_kernels.gpu.adapters import Adapter
from gpubio_kernels.gpu.device import DeviceError
from tests.gpu.emulator import Emulator, machine_of


def simulate(costs, threads, gpu_speeds, host_seconds=0.0, state="open", gpu_only=False, sequel=0.0, guessed=0.0):
    """The job's duration and its GPUs. A CPU thread does one unit of cost a second; a GPU serves tasks in turn.

    After a task, its thread is busy with other work for about `sequel` seconds. The plan says that it would take a
    core `guessed` times as long as it does.
    """
    gpus, rng = {Gpu(memory=1, state=state): speed for speed in gpu_speeds}, np.random.default_rng(0)
    sharing = Sharing(list(gpus), graphs=1)
    sharing.unstarted["kind"] = sum(costs)
    pending, idle_at = [Work("kind", cost, cpu_seconds=guessed * cost) for cost in costs], dict.fromkeys(gpus, 0.0)
    now, events, order = 0.0, [], itertools.count()
    while pending or events or sharing.waiting:
        while pending and len(events) + len(sharing.waiting) < threads:
            sharing.waiting.append(pending.pop())
            sharing.unstarted["kind"] -= sharing.waiting[-1].cost
        for work in sharing.waiting.copy():
            if processor := sharing.choose(work, gpu_only):
                sharing.waiting.remove(work)
                processor.running.append(work)
                start, end = now, now + work.cost
                if processor in gpus:
                    if processor.state == "closed":
                        processor.state, start = "opening", now + 1
                    end = max(start + host_seconds, idle_at[processor]) + work.cost / gpus[processor]
                    idle_at[processor] = end
                heapq.heappush(
                    events, (end, next(order), start, processor, work, not processor.history["kind"].finished)
                )
        now, _, start, processor, work, cold = heapq.heappop(events)
        if processor:
            sharing.learn(processor, work, now - start, now - start - host_seconds, cold)
            processor.running.remove(work)
            if processor in gpus:
                processor.state = "open"
            if sequel:
                heapq.heappush(events, (now + rng.exponential(sequel), next(order), now, None, None, None))
    return now, list(gpus)


def uneven(count, seconds):
    return (seconds * np.random.default_rng(count).uniform(0.5, 1.5, count)).tolist()


@pytest.mark.parametrize(
    ("threads", "gpu_speeds"), [(16, [80]), (16, [20]), (64, [80, 30]), (4, [3]), (8, [0.5]), (2, [0.05])]
)
def test_together_beats_either_alone_and_is_near_the_ideal(threads, gpu_speeds):
    costs = uneven(3000, 1.0)

    together, _ = simulate(costs, threads, gpu_speeds)

    cpu_alone, gpus_alone = sum(costs) / threads, sum(costs) / sum(gpu_speeds)
    ideal = sum(costs) / max(threads - 2 * len(gpu_speeds) + sum(gpu_speeds), threads)
    assert together < 1.1 * ideal
    assert together < min(gpus_alone, cpu_alone if min(gpu_speeds) > 2 else np.inf)


@pytest.mark.parametrize("count", [5, 40, 150, 400, 1000])
def test_a_slow_cpu_does_not_hold_up_the_end(count):
    costs = uneven(count, 5.0)

    together, _ = simulate(costs, 16, [1000])

    # Before the CPU's speed is known, one task may be tried on it, and only in a job of 20 tasks or more.
    assert together <= max(1.02 * sum(costs) / 1000, max(costs) + 0.1 if count > 20 else 0)


@pytest.mark.parametrize("guessed", [0.4, 1, 3])
@pytest.mark.parametrize(("threads", "count"), [(2, 8), (16, 64), (16, 2000)])
@pytest.mark.parametrize("speed", [200, 20, 2])
def test_tasks_made_for_a_card_open_it_at_once_and_lose_little_to_either_alone(speed, threads, count, guessed):
    costs = uneven(count, 15.0)

    together, _ = simulate(costs, threads, [speed], state="closed", guessed=guessed)

    card_alone, _ = simulate(costs, threads, [speed], state="closed", gpu_only=True)
    cpu_alone, _ = simulate(costs, threads, [])
    assert together <= 1.05 * card_alone
    assert together <= cpu_alone + max(costs)


def test_tasks_that_are_mostly_host_work_get_more_threads_to_feed_the_gpu():
    costs = uneven(2000, 1.0)

    duration, _ = simulate(costs, 16, [100], host_seconds=0.08, gpu_only=True)

    assert duration < 1.15 * sum(costs) / 100


@pytest.mark.parametrize("sequel", [0.03, 0.06, 0.1, 0.3])
def test_when_the_cpu_has_a_stage_of_its_own_a_burst_does_not_divert_it(sequel):
    costs = uneven(3000, 0.33)

    together, _ = simulate(costs, 16, [80], 0.002, sequel=sequel)

    assert together < 1.05 * simulate(costs, 16, [80], 0.002, sequel=sequel, gpu_only=True)[0]


@pytest.mark.parametrize(("seconds", "started"), [(0.02, False), (1.0, True)])
def test_a_gpu_is_started_only_for_a_job_that_outlasts_its_start(seconds, started):
    _, [gpu] = simulate(uneven(200, seconds), 8, [80], state="closed")

    assert (gpu.state == "open") == started


def test_loading_kernels_does_not_make_a_short_job_look_long():
    work = Work("kind", 1)
    sharing = Sharing([Gpu(memory=1)], waiting=[work], graphs=1)
    sharing.unstarted["kind"] = 20

    sharing.cpu.running.append(work)
    sharing.learn(sharing.cpu, work, 1.0, 0, cold=True)
    assert sharing.choose(work, gpu_only=False) is sharing.cpu
    sharing.learn(sharing.cpu, work, 1.0, 0, cold=False)
    assert sharing.choose(work, gpu_only=False) is sharing.gpus[0]


def test_running_tasks_fit_in_the_gpus_memory_together():
    gpu = Gpu(memory=1000, state="open", running=[Work("kind", 1, memory=300)])

    assert gpu.has_room(Work("kind", 1, memory=200))
    assert not gpu.has_room(Work("kind", 1, memory=201))


def compute(function, count, device="auto", cost=1.0):
    work = Work("kind", cost, Placement(device), gpu=True)
    graph = {("task", i): work_task(("task", i), work, function, i) for i in range(count)}
    return list(dask.threaded.get(to_dask(graph), list(graph), num_workers=6))


@pytest.fixture
def install():
    def installed(*gpus, **options):
        stack.enter_context(devices.using(machine := machine_of(*gpus, **options)))
        return machine

    with ExitStack() as stack:
        yield installed


def test_the_cpu_and_every_gpu_take_part(install, monkeypatch):
    monkeypatch.setattr("gpubio.runtime.sharing.START_SECONDS", 0)
    install(first := Emulator(), second := Emulator())
    seen, everyone = set(), threading.Event()

    def task(device, number):
        seen.add(device)
        if len(seen) == 3:
            everyone.set()
        everyone.wait(0.02)
        return number

    assert compute(task, 200) == list(range(200))
    assert seen == {None, first, second}


@pytest.mark.parametrize(
    ("choice", "dedicated", "on_gpu"), [("gpu", False, True), ("auto", True, True), ("cpu", True, False)]
)
def test_a_choice_of_device_is_kept(install, choice, dedicated, on_gpu):
    install(gpu := Emulator(), dedicated=dedicated)

    assert set(compute(lambda device, _: device, 50, choice)) == {gpu if on_gpu else None}


def test_tasks_that_do_not_fit_go_to_the_cpu_with_one_warning(install, caplog):
    install(Emulator(memory=10_000))

    def task(device, number):
        return "cpu" if device is None else device.empty(20_000 if number % 2 else 1, np.uint8).nbytes

    assert compute(task, 20, "gpu") == [1, "cpu"] * 10
    assert caplog.messages == ["emulator ran out of memory, so the CPU takes kind tasks that do not fit"]


def failing(device, number):
    if device:
        raise DeviceError("illegal address")
    return number


def test_after_a_fault_auto_warns_and_finishes_on_the_cpu(install, caplog):
    install(Emulator(), dedicated=True)

    assert compute(failing, 20) == list(range(20))
    assert caplog.messages == ["emulator failed: illegal address. Continuing without it."]
    assert devices.gpu_names() == []


def test_after_a_fault_gpu_is_an_error(install):
    install(Emulator())

    with pytest.raises(GpubioError, match="no GPU is usable: emulator failed: illegal address"):
        compute(failing, 20, "gpu")


def test_the_backlog_sees_fused_tasks_and_is_empty_after_a_failure(install):
    sharing, left = install(Emulator())._sharing, []

    def task(device, number):
        left.append(sharing.unstarted["kind"])
        return np.array([1 / (len(left) - 3)])

    work = Work("kind", 10, gpu=True)
    graph = {("part", i): work_task(("part", i), work, task, i) for i in range(5)}
    array = dask.array.Array(to_dask(graph), "part", ((1,) * 5,), dtype=float)
    with pytest.raises(ZeroDivisionError):
        (array[:4] + 1).compute(num_workers=1)

    assert left == [30, 20, 10]
    assert (sharing.unstarted["kind"], sharing.graphs, sharing.waiting, sharing.cpu.running) == (0, 0, [], [])


def test_warming_tests_every_workload_and_drops_a_gpu_that_fails(install, caplog, monkeypatch):
    machine, tested = install(good := Emulator(), bad := Emulator()), []
    monkeypatch.setattr(good, "proven_for", tested.append)
    monkeypatch.setattr(bad, "proven_for", lambda workload: failing(bad, workload))

    machine.warm()

    assert tested == ["search", "phylo", "coabundance", "msa"]
    assert devices.gpu_names() == ["emulator"]
    assert "illegal address" in caplog.text


def test_a_device_that_was_asked_for_opens_while_the_input_is_read():
    opened = threading.Event()

    with devices.using(devices.Machine([Adapter("cuda", 0, "Card", 1)], open_device=lambda _: opened.set())):
        devices.announce("gpu")

    assert opened.wait(60)
