from gpubio.msa.api import add_to_alignment as add_to_alignment
from gpubio.msa.api import align as align
from gpubio.msa.api import align_batch as align_batch
from gpubio.msa.batch import AlignedBatch as AlignedBatch
from gpubio.msa.clustalw_jobs.command import ClustalwRun as ClustalwRun
from gpubio.msa.clustalw_jobs.command import clustalw as clustalw
from gpubio.msa.lazy import LazyAlignment as LazyAlignment
from gpubio.msa.results import MultipleAlignment as MultipleAlignment
