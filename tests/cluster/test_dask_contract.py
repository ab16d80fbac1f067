"""What the balancer assumes of Dask beyond its public API. Run these first when raising the bound on its version."""

import asyncio
import pickle
import threading

import distributed
import pytest
from distributed import SchedulerPlugin

from gpubio.cluster.balancer.graphs import NOBODY
from tests.cluster.jobs import here, until

EVENTS = []


class Holder(SchedulerPlugin):
    def update_graph(self, scheduler, *, tasks, **_):
        for key in tasks:
            EVENTS.append(("graph", scheduler.tasks[key].state, scheduler.tasks[key].run_spec))
            scheduler.tasks[key].worker_restrictions = {NOBODY}

    def transition(self, key, start, finish, *args, **details):
        EVENTS.append((start, finish, details))


@pytest.fixture
def client(stock_cluster):
    EVENTS.clear()
    client = stock_cluster(a={}, b={})
    client.cluster.scheduler.add_plugin(Holder())
    return client


def on_loop(client, function):
    async def call():
        return function(client.cluster.scheduler)

    return client.sync(call)


def parked(client, function):
    future = client.submit(function, key="task")
    until(lambda: "task" in client.cluster.scheduler.tasks)
    task = client.cluster.scheduler.tasks["task"]
    until(lambda: task.state == "no-worker")
    return future, task


def move(client, task, name, state):
    task.worker_restrictions = {client.cluster.workers[name].address}
    on_loop(client, lambda scheduler: scheduler.transitions({task.key: state}, "test"))


def test_a_plugin_can_park_a_task_before_it_starts_and_then_place_it(client):
    future, task = parked(client, here)
    assert EVENTS[0][:2] == ("graph", "released") and EVENTS[0][2].func is here

    move(client, task, "b", "processing")

    assert future.result() == "b"
    (details,) = [details for start, finish, details in EVENTS if (start, finish) == ("processing", "memory")]
    assert details["worker"] == client.cluster.workers["b"].address and details["nbytes"] > 0
    (step,) = details["startstops"]
    assert step["action"] == "compute" and step["stop"] >= step["start"]


STARTED, GO_ON, ENDED = threading.Event(), threading.Event(), threading.Event()


def stuck_on_a():
    if here() == "a":
        STARTED.set()
        GO_ON.wait(60)
        ENDED.set()
    return here()


def test_a_released_task_starts_elsewhere_while_its_first_run_goes_on(client):
    future, task = parked(client, stuck_on_a)
    move(client, task, "a", "processing")
    assert STARTED.wait(60)

    move(client, task, "b", "released")

    assert future.result() == "b"
    GO_ON.set()
    assert ENDED.wait(60)


def test_a_parked_task_can_be_failed(client):
    future, task = parked(client, here)
    task.exception = pickle.dumps(KeyError("ours"))
    on_loop(client, lambda scheduler: scheduler.transition("task", "erred", "test", cause="task"))
    with pytest.raises(KeyError, match="ours"):
        future.result()


class Witness:
    def __call__(self):
        pass

    def __getstate__(self):
        return {"any": "thing"}

    def __setstate__(self, state):
        if threading.current_thread() is not threading.main_thread():
            EVENTS.append(("unpickled", asyncio.get_running_loop()))


def test_a_graph_is_unpickled_on_the_schedulers_loop_before_plugins_see_it(client):
    parked(client, Witness())
    assert EVENTS[0] == ("unpickled", client.cluster.scheduler.loop.asyncio_loop)
    assert EVENTS[1][0] == "graph"
    assert client.cluster.scheduler in distributed.Scheduler._instances and client in distributed.Client._instances


def test_an_event_can_be_sent_to_one_subscriber(client):
    received, scheduler = [], client.cluster.scheduler
    client.subscribe_topic("topic", received.append)
    until(lambda: client.id in scheduler._broker._topics["topic"].subscribers)
    on_loop(client, lambda _: scheduler.client_send(client.id, {"op": "event", "topic": "topic", "event": (0, b"x")}))
    assert tuple(until(lambda: received)[0]) == (0, b"x")


def test_a_clients_name_is_in_its_id(client):
    with distributed.Client(client.cluster, name="some-label", set_as_default=False) as named:
        assert named.id.partition("-")[2][:-37] == "some-label"
    assert client.id.partition("-")[2][:-37] == ""
