"""Turns a kernel's source into OpenCL C. All but the signatures of its entry points is left to dialect.cuh."""

import re
from pathlib import Path

from gpubio_kernels.gpu.kernel import ENTRY, whole_text


def opencl_text(path: Path) -> str:
    """An array arrives as a buffer and an offset in it, because a sub-buffer would have to be aligned."""

    def signature(match: re.Match[str]) -> str:
        listed, offsets = [], ""
        for parameter in match[2].split(","):
            if "*" in parameter:
                name = parameter.split()[-1].lstrip("*")
                listed.append(f"__global {parameter.strip()}, u64 {name}_offset")
                offsets += f" {name} += {name}_offset;"
            else:
                listed.append(parameter.strip())
        lines = "\n" * match[0].count("\n")
        return f"__kernel void {match[1]}({', '.join(listed)}, __local uint4 *dynamic_shared_base) {{{offsets}{lines}"

    return ENTRY.sub(signature, whole_text(path))
