"""The gpubio command with the emulator as its GPU, for rehearsing ``make gpu-check``."""

from gpubio.cli import main
from gpubio.runtime import devices
from tests.gpu.emulator import Emulator, machine_of

with devices.using(machine_of(Emulator())):
    main()
