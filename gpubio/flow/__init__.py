"""What a flow is written with. A flow is a module with a `Settings` class and a function ``run(settings, run)``."""

from gpubio.flow.report import Report
from gpubio.flow.settings import File, Settings, files
from gpubio.flow.steps import Run, Step, log
from gpubio.flow.tables import write_table

__all__ = ["File", "Report", "Run", "Settings", "Step", "files", "log", "write_table"]
