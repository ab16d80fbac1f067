"""The constants of the default scoring.

Those for proteins and nucleotides were fitted, by stochastic search on SP and TC, to the Balifam, HomFam and Rfam
families that benchmarks/msa.py leaves out: the first third, and for the proteins' thinning the first two. The third set
is for close relatives, whose rare insertions and ragged ends are as alike as the rest.
"""

from gpubio_kernels.msa.cpu.layout import Costs

_VALUES = {
    "scale": (1, 1, 1),
    "scale_deep": (0.6, -0.16, 0),
    "shift": (0.72, 0.4, 0.3),
    "shift_deep": (-0.2, 0.6, 0),
    "trust": (0.1, 1.3, 0.1),
    "saturation": (1.2, 1.4, 0.05),
    "rarity": (1.2, 1.4, 0.05),
    "rarity_floor": (0.03, 0.0082, 0.05),
    "fragments": (0.99, 0.99, 0.99),
    "open": (8, 7.5, 9),
    "extend": (0.55, 0.53, 0.4),
    "guest_edge": (0.45, 0.089, 0.35),
    "guest_gap": (0.15, 0.021, 0.15),
    "guest_end": (0.4, 0.47, 0.1),
    "host_edge": (0.75, 0.89, 0.6),
    "host_gap": (0.2, 0.13, 0.3),
    "host_end": (0.85, 0.98, 0.3),
    "extend_gap": (0.9, 0.51, 0.8),
    "extend_end": (0.4, 0.41, 0.25),
    "trait_near": (0.06, 0.059, 0),
    "trait_far": (0.07, -0.013, 0),
    "gain_floor": (0.15, 0.057, 0),
    "eagerness": (0.002, 0.002, 0),
    "thinning": (0.05, 0.1, 0),
    "crowding": (0, 0, 0.01),
}
PROTEIN, NUCLEOTIDE, CLOSE = (Costs(**{name: row[index] for name, row in _VALUES.items()}) for index in range(3))
