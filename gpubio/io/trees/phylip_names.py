"""Names as PHYLIP files can hold them."""

import logging
import re
from collections.abc import Sequence

from gpubio.io.sequences.phylip import NAME_WIDTH

log = logging.getLogger(__name__)
_LISTED = 20


def phylip_names(names: Sequence[str], strict: bool, key_file: str | None = None) -> list[str]:
    """Distinct names without blanks. Strict ones also fit ten bytes, and avoid what PHYLIP's programs refuse.

    A warning gives the key to those that change in more than their blanks. It is cut short if there is a `key_file`.
    """
    width = NAME_WIDTH if strict else None
    wanted = [re.sub(r"[^!-~]|[():;,\[\]]" if strict else r"\s", "_", name)[:width] for name in names]
    taken, number = {name for name, short in zip(names, wanted, strict=True) if name == short}, 0
    for index, stem in enumerate(wanted):
        if stem != names[index]:
            while wanted[index] in taken:
                number += 1
                wanted[index] = f"{stem[: width and width - 1 - len(str(number))]}~{number}"
            taken.add(wanted[index])
    key = [
        f"{short} = {name!r}" for name, short in zip(names, wanted, strict=True) if short != re.sub(r"\s", "_", name)
    ]
    if key:
        shown = ", ".join(key[: _LISTED if key_file else None])
        rest = f". The whole key is in {key_file}" if key_file else ""
        log.warning(f"PHYLIP output changes {len(key):,} of the names: {shown}{rest}.")
    return wanted
