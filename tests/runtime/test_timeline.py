import socket
import threading
import time
from types import SimpleNamespace

import pytest

import gpubio
from gpubio.execution import Execution
from gpubio.graph.work import Work
from gpubio.runtime import timeline as recording
from tests.cluster.conftest import local_default, rig  # noqa: F401


def test_each_task_is_recorded_on_the_thread_that_ran_it():
    meeting = threading.Barrier(2, timeout=60)

    def meet(seconds):
        meeting.wait()
        time.sleep(seconds)

    before = time.monotonic()
    with gpubio.Timeline() as timeline:
        gpubio.map_chunks(meet, [0.02] * 6, cost=range(6)).compute(num_workers=2)
    tasks = timeline.tasks

    assert sorted(tasks.cost) == [0, 1, 2, 3, 4, 5] and tasks.thread.value_counts().to_dict() == {0: 3, 1: 3}
    assert set(zip(tasks.worker, tasks.device, strict=True)) == {(socket.gethostname(), "CPU")}
    assert (tasks.end - tasks.start).min() >= 0.02
    assert 0 < tasks.start.min() < tasks.end.max() < time.monotonic() - before
    for _, own in tasks.groupby("thread"):
        assert (own.start.values[1:] >= own.end.values[:-1]).all()


def test_only_work_within_the_block_and_from_its_thread_is_recorded():
    job = gpubio.map_chunks(len, ["ab", "c"])
    with gpubio.Timeline() as outer:
        job.compute()
        with gpubio.Timeline() as inner:
            job.compute()
            (other := threading.Thread(target=job.compute)).start()
            other.join()
    job.compute()
    assert (len(outer), len(inner)) == (4, 2)


def test_an_empty_timeline_has_empty_tables():
    timeline = gpubio.Timeline()
    assert list(timeline.tasks) == ["worker", "device", "thread", "kind", "cost", "start", "end"]
    assert list(timeline.shares) == ["worker", "device", "tasks", "seconds", "share"] and timeline.shares.empty


def test_a_task_on_a_gpu_is_put_down_to_it():
    card = SimpleNamespace(specification=SimpleNamespace(name="NVIDIA T4"))
    with gpubio.Timeline() as timeline:
        for device, cost in ((card, 9), (None, 1)):
            assert recording.recorded(Work("kind", cost), lambda _, value: value)(device, 7) == 7
    assert timeline.shares.set_index("device").share.to_dict() == pytest.approx({"NVIDIA T4": 0.9, "CPU": 0.1})


def test_shares_weigh_kinds_by_time_and_clocks_need_not_agree():
    timeline = gpubio.Timeline()
    timeline._origin, timeline._rows = 100, {
        ("board", "CPU", 7, "tile", 10, 5000, 5002): 102,
        ("server", "CPU", 8, "tile", 30, 1, 2): 101.5,  # its report was half a second late
        ("server", "CPU", 8, "join", 1e9, 2, 3): 102,
    }  # fmt: skip
    assert sorted(zip(timeline.tasks.start, timeline.tasks.end, strict=True)) == [(0, 1), (0, 2), (1, 2)]
    assert timeline.shares.share.tolist() == pytest.approx([3 / 16, 13 / 16])


def test_a_cluster_reports_each_task_once_by_the_time_that_the_result_is_back(rig):  # noqa: F811
    def where(_):
        from distributed import get_worker

        return get_worker().name

    rig.start_scheduler()
    for name in ("left", "right"):
        rig.start_worker(name)
    rig.wait_for_workers()
    with gpubio.connect(rig.address):
        with gpubio.Timeline() as timeline:
            for name in ("left", "right"):
                assert gpubio.map_chunks(where, range(5), workers=[name]).compute() == [name] * 5
                assert (timeline.tasks.worker == name).sum() == 5
            with Execution(scheduler=rig.address).active("a second client"):
                gpubio.map_chunks(where, range(3), workers=["left"]).compute()
        gpubio.map_chunks(where, range(4)).compute()
    assert timeline.shares.set_index("worker").tasks.to_dict() == {"left": 8, "right": 5}
