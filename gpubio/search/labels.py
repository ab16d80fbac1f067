"""The names of profiles and sequences, in columns."""

import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubio.io.files.source import decode
from gpubio.io.profiles.profile import ProfileHeader
from gpubio_kernels.text.strings import Strings

_BLANKS = string.whitespace.encode()


@dataclass(frozen=True)
class Labels:
    """What outputs say of each of some profiles or sequences. The text is UTF-8."""

    names: Strings
    accessions: Strings
    descriptions: Strings
    lengths: NDArray[np.int64]

    @classmethod
    def of_profiles(cls, headers: Sequence[ProfileHeader]) -> "Labels":
        names, accessions, descriptions = (
            Strings.of([getattr(header, field).encode() for header in headers])
            for field in ("name", "accession", "description")
        )
        return cls(names, accessions, descriptions, np.array([header.length for header in headers], np.int64))

    @classmethod
    def of_sequences(cls, headers: Strings, lengths: NDArray[np.int64]) -> "Labels":
        """From headers as a `Chunk` has them."""
        if (headers := headers.copy()).data.max(initial=0) >= 0x80:
            headers = Strings.of([decode(header).encode() for header in headers.tolist()])
        lines, accessions = headers.split(b"\n")
        own = lines.stripped(b"\x01").split(b"\x01")[0]  # NCBI joins the headers of duplicates with it
        names, descriptions = own.stripped(_BLANKS).split(_BLANKS)
        return cls(names, accessions, descriptions.stripped(_BLANKS), lengths)

    @classmethod
    def join(cls, parts: Sequence["Labels"]) -> "Labels":
        """All the `parts`, copied."""
        return cls(
            Strings.join([part.names for part in parts]),
            Strings.join([part.accessions for part in parts]),
            Strings.join([part.descriptions for part in parts]),
            np.concatenate([part.lengths for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, chosen: Any) -> "Labels":
        return Labels(self.names[chosen], self.accessions[chosen], self.descriptions[chosen], self.lengths[chosen])

    def __sizeof__(self) -> int:
        return sum(each.__sizeof__() for each in (self.names, self.accessions, self.descriptions)) + 8 * len(self)

    def shown(self, accessions: bool) -> Strings:
        """The names, or the accessions where they are wanted and present."""
        return self.accessions.or_else(self.names) if accessions else self.names

    def have_any(self, names: frozenset[str]) -> NDArray[np.bool_]:
        """Which have one of `names` as their name or accession."""
        pairs = zip(self.names.decoded(), self.accessions.or_else(self.names).decoded(), strict=True)
        return np.array([not names.isdisjoint(pair) for pair in pairs], np.bool_)
