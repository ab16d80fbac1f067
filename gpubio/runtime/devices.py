"""Chooses, on the worker, the device that runs a task. Without an NVIDIA driver it loads nothing and does nothing."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

from gpubio.errors import GpubioError
from gpubio.runtime.sharing import Gpu, Processor, Sharing
from gpubio_kernels.gpu import driver

if TYPE_CHECKING:
    from gpubio.graph.work import DeviceChoice, Work
    from gpubio_kernels.gpu.device import Device

log = logging.getLogger(__name__)

_PATIENCE = 0.5  # seconds that a thread waits for a GPU to show its speed, or to get through a burst


def gpu_names() -> list[str]:
    """The GPUs that this process can use."""
    return [found.name for found in this_machine().usable()]


def gpu_memory() -> int:
    """Bytes that a task may use on the first GPU; 0 without one."""
    return next((found.memory // 2 for found in this_machine().usable()), 0)


def dedicate(role: Literal["cpu", "gpu"]) -> None:
    """Make this process a worker that never touches a GPU, or one whose tasks wait for the first visible GPU."""
    global _machine
    survey = driver.survey() if role == "gpu" else driver.Survey((), ("this worker uses only its CPU",))
    _machine = Machine(survey.usable[:1], survey.problems, dedicated=True)


@contextmanager
def using(machine: "Machine") -> Iterator[None]:
    """Within the block, this process's tasks see the GPUs of `machine` in place of its own."""
    global _machine
    before, _machine = _machine, machine
    try:
        yield
    finally:
        _machine = before


def warm_gpu() -> None:
    """Open this process's GPUs and load every kernel. One that fails is dropped, with a warning."""
    this_machine().warm()


def announce(device: "DeviceChoice") -> None:
    """Say what will compute a job in this process, or raise `GpubioError` if it needs a GPU and none is usable."""
    if device == "cpu":
        return
    names = ", ".join(gpu_names())
    if device == "gpu":
        this_machine().require_gpu()
        log.info("computing on %s", names)
    elif names:
        log.info("computing on the CPU, joined by %s if the job is long enough to gain", names)
    else:
        log.info("computing on the CPU: %s", "; ".join(this_machine().problems))


def run_on_device(work: "Work", function: Callable[..., Any], *args: Any) -> Any:
    """Call ``function(device, *args)`` on a device that `work` allows. None stands for the CPU."""
    if not work.gpu or work.placement.device == "cpu":
        return function(None, *args)
    return this_machine().run(work, function, args)


def _open_card(number: int) -> "Device":
    from gpubio_kernels.gpu.startup import open_card

    return open_card(number)


class Machine:
    """This process's GPUs, each opened when it first gets a task."""

    def __init__(
        self,
        found: Sequence[driver.Found],
        problems: Sequence[str] = (),
        dedicated: bool = False,
        open_card: Callable[[int], "Device"] = _open_card,
    ) -> None:
        self.problems = list(problems)
        self._found = {Gpu(memory=each.memory): each for each in found}
        self._dedicated, self._open_card = dedicated, open_card
        self._devices: dict[Gpu, Device] = {}
        self._sharing = Sharing(list(self._found))
        self._changed = threading.Condition()
        self._short_of_memory: set[str] = set()

    def usable(self) -> list[driver.Found]:
        return [found for gpu, found in self._found.items() if gpu.state != "failed"]

    def each_alone(self) -> list[tuple[driver.Found, "Machine"]]:
        """For each usable GPU, a machine that has no other."""
        return [(found, Machine([found], open_card=self._open_card)) for found in self.usable()]

    def require_gpu(self) -> None:
        if not self.usable():
            raise GpubioError(f"no GPU is usable: {'; '.join(self.problems)}")

    def warm(self) -> None:
        for gpu in self._found:
            from gpubio_kernels.gpu.device import DeviceError, OutOfDeviceMemory
            from gpubio_kernels.gpu.startup import all_kernels

            try:
                with (device := self._device(gpu)).stream():
                    for kernel in all_kernels():
                        device.load(kernel)
            except (DeviceError, OutOfDeviceMemory) as error:
                self._drop(gpu, error, warn=True)

    def run(self, work: "Work", function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        while self.usable():
            processor = self._acquire(work)
            try:
                if isinstance(processor, Gpu):
                    if outcome := self._try_gpu(processor, work, function, args):
                        return outcome[0]
                    if processor.state != "failed":  # it is only short of memory
                        break
                elif self.usable():
                    with self._timed(processor, work, lambda: 0):
                        return function(None, *args)
            finally:
                with self._changed:
                    processor.running.remove(work)
                    self._changed.notify_all()
        if work.placement.device == "gpu":
            self.require_gpu()
        return function(None, *args)

    def expect(self, works: Iterable["Work"], sign: int, graphs: int = 0) -> None:
        """Add to, or take from, the work that is known to be coming."""
        with self._changed:
            self._sharing.graphs += graphs
            for work in works:
                self._sharing.unstarted[work.kind] += sign * work.cost

    def _acquire(self, work: "Work") -> Processor:
        gpu_only = self._dedicated or work.placement.device == "gpu"
        deadline = time.monotonic() + _PATIENCE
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
                    name = self._found[gpu].name
                    log.warning("%s ran out of memory, so the CPU takes %s tasks that do not fit", name, work.kind)
        except DeviceError as error:
            self._drop(gpu, error, warn=work.placement.device != "gpu" or len(self.usable()) > 1)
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
        if gpu not in self._devices:  # only one thread is let in before it is open
            self._devices[gpu] = self._open_card(self._found[gpu].number)
            with self._changed:
                gpu.state = "open"
                self._changed.notify_all()
        return self._devices[gpu]

    def _drop(self, gpu: Gpu, error: Exception, warn: bool) -> None:
        with self._changed:
            if gpu.state != "failed":
                gpu.state = "failed"
                self.problems.append(f"{self._found[gpu].name} failed: {error}")
                if warn:
                    log.warning("%s. Continuing without it.", self.problems[-1])


_machine: Machine | None = None
_surveying = threading.Lock()


def this_machine() -> Machine:
    global _machine
    with _surveying:
        if _machine is None:
            survey = driver.survey()
            _machine = Machine(survey.usable, survey.problems)
        return _machine
