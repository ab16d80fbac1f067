"""``python -m tests.guards WORKLOAD`` runs that workload's fenced kernels at every edge length.

It prints each case before it runs, so the last line names the one that crashed. It fails if a kernel was never called.
"""

import logging
import sys
from importlib import import_module

import dask

from tests.guards.fences import fence_kernels

logging.disable()  # such small inputs draw warnings
package = "gpubio_kernels." + {"text": "text", "tables": "search.tables"}.get(sys.argv[1], f"{sys.argv[1]}.cpu")
kernels = fence_kernels(package)
with dask.config.set(scheduler=dask.get):
    for case in import_module(f"tests.guards.{sys.argv[1]}").cases():
        print(case, flush=True)
own = [kernel for kernel in kernels if kernel.name.startswith(package)]
if missed := [kernel.name for kernel in own if not kernel.calls]:
    sys.exit(f"no case reaches {', '.join(missed)}")
print(f"{len(own)} kernels made {sum(kernel.calls for kernel in own)} calls within bounds")
