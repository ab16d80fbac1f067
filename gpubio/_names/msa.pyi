from gpubio.msa.api import align as align
from gpubio.msa.api import align_batch as align_batch
from gpubio.msa.result import MultipleAlignment as MultipleAlignment
