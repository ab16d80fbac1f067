import io

import numpy as np

from gpubio.alphabet import PROTEIN
from gpubio.search.tables import optimise, profile_set
from gpubio_kernels.search.tables.striped import msv_tables
from tests.search.samples import built_profile


def cases():
    for lengths in ([1], [2, 1], [15, 16, 17], [31, 33, 32], [49]):
        yield f"profiles of {lengths} nodes"
        hmms, records = list(map(built_profile, lengths)), []
        for hmm in hmms:
            optimise(hmm).write(stream := io.BytesIO(), io.BytesIO())
            records.append(stream.getvalue())
        data, sizes = np.frombuffer(b"".join(records), np.uint8), np.array(list(map(len, records)))
        pressed, _ = msv_tables(data, np.array(lengths), sizes, len(PROTEIN.symbols))
        assert np.array_equal(pressed.msv_costs, profile_set(hmms, PROTEIN).msv_costs)
