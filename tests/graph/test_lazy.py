import pickle
import subprocess
import sys
from contextlib import ExitStack

import dask
import dask.array as da
import numpy as np

from gpubio.graph.lazy import Lazy, then
from gpubio.graph.nodes import DataNode, List, Task, TaskRef, graph_of
from gpubio.graph.tiles import Grid
from gpubio.runtime import threads


def constant(value):
    return Lazy({f"constant-{value}": DataNode(f"constant-{value}", value)}, f"constant-{value}")


def test_collections_of_several_kinds_come_back_in_the_order_given():
    collections = [da.ones(2).sum(), constant("a"), dask.delayed(abs)(-7), da.ones(3).sum(), constant("b")]
    assert dask.compute(*collections) == (2, "a", 7, 3, "b")
    assert dask.compute(*dask.persist(*collections)) == (2, "a", 7, 3, "b")


def test_nodes_nest_and_a_plan_can_be_extended_and_pickled():
    nodes = [DataNode("x", -2), Task("all", sorted, List(TaskRef("x"), Task(None, abs, TaskRef("x"))), reverse=True)]
    lazy = Lazy(*then(Lazy(graph_of(nodes), "all"), "pair", tuple))
    assert lazy.compute() == pickle.loads(pickle.dumps(lazy)).compute() == lazy.persist().compute() == (2, -2)


def test_dask_is_imported_only_for_a_job_with_tasks_to_run_side_by_side():
    script = """if True:
        import sys, threading
        from gpubio.graph import resume, tiles, writing
        from gpubio.graph.lazy import Lazy
        from gpubio.graph.nodes import List, Task, graph_of
        from gpubio.graph.tasks import work_task
        from gpubio.graph.work import Work
        from gpubio.execution import Execution
        for count in (1, 2):
            tasks = [work_task(n, Work("kind", 1), lambda device, n: n + 1, n) for n in range(count)]
            tasks.append(Task("all", sum, List(*(task.ref() for task in tasks))))
            with Execution(threads=1).active("label"):
                print(Lazy(graph_of(tasks), "all").compute(), "dask" in sys.modules, threading.active_count())
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1 False 1\n3 True 2\n"


def test_tiles_hold_each_pair_once():
    for grid in (Grid((10, 10), 4, True), Grid((10, 7), 3, False)):
        seen = np.zeros(grid.shape, int)
        for i, j in grid:
            seen[np.ix_(grid.span(0, i), grid.span(1, j))] += 1
        assert (seen[np.triu_indices(10)] if grid.triangle else seen).min() == seen.max() == 1
        assert len(grid) == len(list(grid))


def test_choices_of_threads_may_end_in_any_order():
    before, first, second = threads.parallelism(), ExitStack(), ExitStack()
    with dask.config.set(num_workers=before, scheduler=None):
        first.enter_context(threads.using(3))
        second.enter_context(threads.using(5))
        first.close()
        assert threads.parallelism() == 5
        second.close()
    assert threads.parallelism() == before


def test_tiles_shrink_until_each_thread_has_several():
    with threads.using(4):
        assert Grid((1000, 1000), 1024, True).halved(16).edge == 128
        assert Grid((1000, 1000), 1024, True).halved(16, lambda edge: edge < 100).edge == 64
        assert Grid((1000, 1000), 1024, True).halved(512).edge == 512
