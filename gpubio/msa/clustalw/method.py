"""The old name of ClustalW's pair stage, until its benchmark has moved to the kernel."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpubio.msa.clustalw.scoring import Scoring
from gpubio_kernels.msa import devices


@dataclass(frozen=True)
class ClustalW:
    protein: bool
    kind = "identities"

    def measure(self, _: Any) -> "ClustalW":
        return self

    def tile(self, device: Any, rows: Any, columns: Any) -> Any:
        costs = Scoring(self.protein).pair_costs(int(rows.lengths.max()))
        return devices.clustalw_identities(device, rows, columns, costs, *[np.arange(len(rows.lengths))] * 2)
