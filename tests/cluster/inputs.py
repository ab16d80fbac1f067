"""Small inputs for the real commands."""

import numpy as np

from gpubio.search import examples


def write_inputs(folder):
    """Profiles with mutated copies of their consensus among random proteins, and a family of DNA sequences."""
    rng, letters = np.random.default_rng(0), np.array(list("ACDEFGHIKLMNPQRSTVWY"))

    def mutated(sequence, share, letters):
        return "".join(np.where(rng.random(len(sequence)) < share, rng.choice(letters, len(sequence)), list(sequence)))

    proteins = [mutated("A" * rng.integers(30, 400), 1, letters) for _ in range(200)]
    with (folder / "profiles.hmm").open("wb") as stream:
        for profile in examples.profiles():
            profile.write(stream)
            for share in (0.2, 0.5, 0.6, 0.7):
                proteins += [mutated(str(profile.consensus).upper() * copies, share, letters) for copies in (1, 2)]
    family = [mutated("A" * 700, 1, list("ACGT"))]
    while len(family) < 40:
        family.append(mutated(family[rng.integers(len(family))], 0.05, list("ACGT-")))
    for name, sequences in (("proteins.faa", proteins), ("family.fa", family)):
        (folder / name).write_text("".join(f">s{number}\n{text}\n" for number, text in enumerate(sequences)))
