"""Applies the policy to Dask's scheduler. This package and the relay hold all use of the scheduler's internals."""

from distributed import Scheduler

from gpubio.cluster.balancer.plugin import Balancer

__all__ = ["Balancer", "install"]


def install(scheduler: Scheduler, client: str = "", user: str = "") -> Balancer:
    """The scheduler's balancer, which is added if there is none. To be called on the scheduler's event loop."""
    if Balancer.name not in scheduler.plugins:
        scheduler.add_plugin(Balancer(scheduler))
    balancer = scheduler.plugins[Balancer.name]
    assert isinstance(balancer, Balancer)
    if client:
        balancer.journal.users[client] = user
    return balancer
