from unittest import mock

import numpy as np

from gpubio.io.sequences import interleaved
from gpubio_kernels.text.fields import gather_field, squeeze_blanks

BLOCKS = b"a ACGT\n#=GR a SS ..\nbb AC GT\n\n  **\na AC\nbb A-\n"


def cases():
    for cut in range(len(BLOCKS)):
        yield f"blocks that are cut at byte {cut}"
        squeeze_blanks(text := BLOCKS[:cut] + b"\n")
        for names in ([b"a", b"bb"], [b"a" * 99], [b""] * 3):
            with mock.patch.multiple(interleaved, LEAST_BYTES=0, _LINE_BYTES=1):
                interleaved.plain_blocks(text, 0, names, interleaved.Style(b"ACGTab-", markup=True))
    for line in (b"a,,b\n", b'"a","",","\n', b"a,1,\n"):
        for field in range(3):
            yield f"field {field} of {line}"
            gather_field(line * 2, np.array([0, len(line)]) + line.startswith(b'"'), 2 * len(line), ord(","), field)
