"""Chooses, on the worker, the device that runs a task. Without a GPU it loads no driver."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from gpubio.errors import GpubioError
from gpubio.runtime.sharing import Gpu, Processor, Sharing
from gpubio_kernels.gpu import startup
from gpubio_kernels.gpu.adapters import Adapter, Survey

if TYPE_CHECKING:
    from gpubio.graph.work import DeviceChoice, Work
    from gpubio_kernels.gpu.device import Device

log = logging.getLogger(__name__)

_PATIENCE = 0.5  # seconds that a thread waits for a GPU to show its speed, or to get through a burst


def gpu_names(choice: "DeviceChoice" = "auto") -> list[str]:
    """The devices, other than the CPU, that this process would use for a job with that choice."""
    return [] if choice == "cpu" else [adapter.title for adapter in this_machine(choice).usable()]


def has_card() -> bool:
    """Whether ``auto`` has a GPU with memory of its own here, which is likely to outrun all the cores."""
    return any(each.is_gpu and not each.shares_memory for each in this_machine().usable())


def gpu_is_open() -> bool:
    """Whether this process has begun to compute on one."""
    return any(machine.is_open for machine in (_imposed, *_machines.copy().values()) if machine)


def dedicate(label: str) -> None:
    """Make this process a worker that uses only its ``cpu``, or whose tasks wait for a device such as ``cuda:0``."""
    global _imposed
    survey = Survey((), ("this worker uses only its CPU",)) if label == "cpu" else startup.survey(label)
    _imposed = Machine(*survey, dedicated=True)


@contextmanager
def using(machine: "Machine") -> Iterator[None]:
    """Within the block, this process's tasks see the devices of `machine` in place of its own."""
    global _imposed
    before, _imposed = _imposed, machine
    try:
        yield
    finally:
        _imposed = before


def announce(choice: "DeviceChoice") -> None:
    """Say what will compute a job in this process, or raise `GpubioError` if it needs a device and none is usable."""
    if choice == "cpu":
        return
    machine, names = this_machine(choice), ", ".join(gpu_names(choice))
    if choice != "auto":
        machine.require(choice)
        log.info("computing on %s", names)
        threading.Thread(target=machine.open, name="gpubio-open-devices").start()  # while the input is read
    elif names:
        log.info("computing on the CPU, joined by %s if the job is long enough to gain", names)
    else:
        log.info("computing on the CPU: %s", "; ".join(machine.problems))


def run_on_device(work: "Work", function: Callable[..., Any], *args: Any) -> Any:
    """Call ``function(device, *args)`` on a device that `work` allows. None stands for the CPU."""
    if not work.gpu or work.placement.device == "cpu":
        return function(None, *args)
    return this_machine(work.placement.device).run(work, function, args)


class Machine:
    """Some of this process's devices, each opened when it first gets a task."""

    def __init__(
        self,
        adapters: Sequence[Adapter],
        problems: Sequence[str] = (),
        dedicated: bool = False,
        open_device: Callable[[Adapter], "Device"] = startup.open_device,
    ) -> None:
        self.problems = list(problems)
        self._adapters = {Gpu(memory=each.memory, is_cuda=each.api == "cuda"): each for each in adapters}
        self._dedicated, self._open_device = dedicated, open_device
        self._devices: dict[Gpu, Device] = {}
        self._opening = {gpu: threading.Lock() for gpu in self._adapters}
        self._sharing = Sharing(list(self._adapters))
        self._changed = threading.Condition()
        self._short_of_memory: set[str] = set()

    def usable(self, work: "Work | None" = None) -> list[Adapter]:
        return [each for gpu, each in self._adapters.items() if (gpu.can_run(work) if work else gpu.state != "failed")]

    @property
    def is_open(self) -> bool:
        return any(gpu.state == "open" for gpu in self._adapters)

    def each_alone(self) -> list[tuple[Adapter, "Machine"]]:
        """For each usable device, a machine that has no other."""
        return [(adapter, Machine([adapter], open_device=self._open_device)) for adapter in self.usable()]

    def require(self, choice: "DeviceChoice", work: "Work | None" = None) -> None:
        if not self.usable(work):
            reasons = "; ".join([*self.problems, *["this job needs CUDA"] * bool(self.usable())])
            raise GpubioError(f"no {'GPU' if choice == 'gpu' else 'OpenCL device'} is usable: {reasons}")

    def open(self) -> None:
        """A device that fails is left for its first task to report."""
        from gpubio_kernels.gpu.device import DeviceError, OutOfDeviceMemory

        for gpu in self._adapters:
            with suppress(DeviceError, OutOfDeviceMemory):
                self._device(gpu)

    def warm(self) -> None:
        """Have every device prove itself on every workload. One that fails is dropped, with a warning."""
        from gpubio_kernels.gpu.device import DeviceError, OutOfDeviceMemory

        for gpu in self._adapters:
            try:
                with (device := self._device(gpu)).stream():
                    for workload in startup.WORKLOADS:
                        device.proven_for(workload)
            except (DeviceError, OutOfDeviceMemory) as error:
                self._drop(gpu, error, warn=True)

    def run(self, work: "Work", function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        while self.usable(work):
            processor = self._acquire(work)
            try:
                if isinstance(processor, Gpu):
                    if outcome := self._try_gpu(processor, work, function, args):
                        return outcome[0]
                    if processor.state != "failed":  # it is only short of memory
                        break
                elif self.usable(work):
                    with self._timed(processor, work, lambda: 0):
                        return function(None, *args)
            finally:
                with self._changed:
                    processor.running.remove(work)
                    self._changed.notify_all()
        if work.placement.device != "auto":
            self.require(work.placement.device, work)
        return function(None, *args)

    def expect(self, works: Iterable["Work"], sign: int, graphs: int = 0) -> None:
        """Add to, or take from, the work that is known to be coming."""
        with self._changed:
            self._sharing.graphs += graphs
            for work in works:
                self._sharing.unstarted[work.kind] += sign * work.cost

    def _acquire(self, work: "Work") -> Processor:
        gpu_only = self._dedicated or work.placement.device != "auto"
        deadline = time.monotonic() + max(_PATIENCE, work.cpu_seconds)
        with self._changed:
            self._sharing.waiting.append(work)
            try:
                while not (chosen := self._sharing.choose(work, gpu_only, patient=time.monotonic() < deadline)):
                    self._changed.wait(_PATIENCE)
            finally:
                self._sharing.waiting.remove(work)
            chosen.running.append(work)
            if isinstance(chosen, Gpu) and chosen.state == "closed":
                chosen.state = "opening"
            return chosen

    def _try_gpu(self, gpu: Gpu, work: "Work", function: Callable[..., Any], args: tuple[Any, ...]) -> list[Any]:
        """The result in a list, which is empty if the task has to run elsewhere."""
        from gpubio_kernels.gpu.device import DeviceError, OutOfDeviceMemory

        try:
            device = self._device(gpu)
            with self._timed(gpu, work, device.seconds_waited), device.stream():
                return [function(device, *args)]
        except OutOfDeviceMemory:
            with self._changed:
                if work.kind not in self._short_of_memory:
                    self._short_of_memory.add(work.kind)
                    name = self._adapters[gpu].title
                    log.warning("%s ran out of memory, so the CPU takes %s tasks that do not fit", name, work.kind)
        except DeviceError as error:
            self._drop(gpu, error, warn=work.placement.device == "auto" or len(self.usable()) > 1)
        return []

    @contextmanager
    def _timed(self, processor: Processor, work: "Work", waiting: Callable[[], float]) -> Iterator[None]:
        with self._changed:
            cold = not processor.history[work.kind].finished
        start, waited = time.perf_counter(), waiting()
        yield
        with self._changed:
            self._sharing.learn(processor, work, time.perf_counter() - start, waiting() - waited, cold)

    def _device(self, gpu: Gpu) -> "Device":
        with self._opening[gpu]:
            if gpu not in self._devices:
                self._devices[gpu] = self._open_device(self._adapters[gpu])
                with self._changed:
                    gpu.state = "failed" if gpu.state == "failed" else "open"
                    self._changed.notify_all()
        return self._devices[gpu]

    def _drop(self, gpu: Gpu, error: Exception, warn: bool) -> None:
        with self._changed:
            if gpu.state != "failed":
                gpu.state = "failed"
                self.problems.append(f"{self._adapters[gpu].title} failed: {error}")
                if warn:
                    log.warning("%s. Continuing without it.", self.problems[-1])


_imposed: Machine | None = None
_machines: dict[str, Machine] = {}
_surveying = threading.Lock()


def this_machine(choice: "DeviceChoice" = "auto") -> Machine:
    """The devices that a choice other than ``cpu`` asks for."""
    choice = "gpu" if choice == "auto" else choice
    with _surveying:
        if _imposed is None and choice not in _machines:
            _machines[choice] = Machine(*startup.survey(choice))
        return _imposed or _machines[choice]
