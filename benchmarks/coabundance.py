"""`gpubio correlate` beside tiled BLAS and float64 NumPy, and `gpubio species` beside canopy2.

python -m benchmarks.coabundance DATA_FOLDER MAKE_CATALOGUE.py [PART ...] [--canopy cc.bin] [--work FOLDER]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import zarr

import gpubio
from benchmarks.timing import GPUBIO, Run, machine, run
from gpubio.io.stores.store import read_stamp
from gpubio_kernels.coabundance.reference import unit_rows

# Each real table, with how gpubio is told to read it, and how pandas is.
_PLAIN = {"sep": "\t", "index_col": 0}
_TABLES = {
    "metahit_counts.tsv.gz": ({}, _PLAIN),
    "canopy2_matrix.tsv.gz": ({}, _PLAIN),
    "cirrhosis_refseq.tsv.gz": ({}, _PLAIN),
    "concoct_inputtable.tsv.gz": ({}, _PLAIN | {"index_col": [0, 1]}),
    "jgi_depth.txt.gz": ({}, _PLAIN | {"usecols": [0, 3, 5, 7, 9]}),
    "infant_gut_noheader.tsv.gz": ({}, _PLAIN | {"header": None}),
    "uniref90_by_sample.tsv.gz": ({"samples_in_rows": True}, _PLAIN),
    "ko_by_sample.csv.gz": ({"samples_in_rows": True, "skip_columns": "2-14"}, {"index_col": list(range(14))}),
    "pgp_hdf5.biom.gz": ({}, None),
    "american_gut_json.biom.gz": ({}, None),
    "mouse_mag_windows.tsv.gz": ({}, _PLAIN | {"index_col": [0, 1]}),
    "pangenome_depth.tsv.gz": ({}, _PLAIN),
}
# The kind of values, genes, samples, the threshold, and more flags.
_DENSE = [
    ("Gaussian", 40_000, 800, 0.9),
    ("Gaussian", 40_000, 800, 0.1),
    ("Gaussian", 40_000, 800, 0.11, "--absolute", "--method=spearman"),
    ("Gaussian", 120_000, 50, 0.45),
    ("Gaussian", 70_000, 200, 0.22),
    ("Gaussian", 16_000, 5000, 0.045),
    ("log-scaled", 40_000, 800, 0.9),
    ("log-scaled", 40_000, 800, 0.3),
    ("log-scaled", 16_000, 5000, 0.2),
    ("Gaussian", 40_000, 800, 0.06),
]


class Bench:
    def __init__(self, options: argparse.Namespace, work: Path) -> None:
        self._data, self._generator, self._canopy, self._work = options.data, options.generator, options.canopy, work

    def _catalogue(self, name: str, genes: int, *options: object) -> Path:
        if not (path := self._work / name).exists():
            run([sys.executable, self._generator, path, "--genes", genes, "--seed", 1, *options])
        return path

    def _correlate(self, table: Path, *options: object, suffix: str = ".zarr", repeats: int = 1) -> tuple[Run, str]:
        output = self._work / f"pairs{suffix}"
        timing = run([*GPUBIO, "correlate", table, "-o", output, "-q", "--device", "cpu", *options], repeats=repeats)
        if suffix != ".zarr":
            output.unlink()
            return timing, suffix
        pairs = read_stamp(output)["summary"]["pairs"]
        shutil.rmtree(output)
        return timing, f"{pairs:,} pairs"

    def _blas(self, table: Path, threshold: float, every: int) -> Run:
        command = ["env", "OPENBLAS_NUM_THREADS=1", sys.executable, "-m", "benchmarks.coabundance_blas"]
        start, used = time.perf_counter(), sum(os.times()[2:4])
        wall, cpu = map(float, subprocess.check_output([*command, table, str(threshold), str(every)]).split())
        return Run(time.perf_counter() - start + wall, sum(os.times()[2:4]) - used + cpu, 0)

    def _warm(self) -> None:
        for suffix in (".zarr", ".tsv"):
            self._correlate(self._catalogue("warm.tsv", 1000), "--method", "spearman", suffix=suffix)

    def agreement(self) -> None:
        """Every real table, against float64 NumPy on the values that pandas reads."""
        for name, (layout, as_pandas) in _TABLES.items():
            table = gpubio.read_table(self._data / name, **layout)
            values = table.to_pandas().to_numpy()
            if as_pandas:
                read = pd.read_csv(self._data / name, **as_pandas).to_numpy(float)
                assert np.array_equal(values, read.T if layout else read), f"{name} is misread"
            for method in ("pearson", "spearman"):
                count = gpubio.write_correlations(table, self._work / "pairs.zarr", method=method)
                ties, error = _compare(zarr.open_group(self._work / "pairs.zarr"), unit_rows(values, method))
                print(f"{name} {method}: the same {count:,} pairs ({ties:,} at 0.9 exactly), r within {error:.0e}")

    def speed(self) -> None:
        self._warm()
        counts = self._catalogue("c150.npy", 150_000)
        blas = self._blas(counts, 0.9, 17)
        for method, suffix in (("pearson", ".zarr"), ("pearson", ".tsv"), ("spearman", ".zarr")):
            _show(f"150,000 x 800 {method}", *self._correlate(counts, "--method", method, suffix=suffix), blas)

    def dense(self) -> None:
        """Where bounds on heavy tails prune little or nothing."""
        self._warm()
        table = self._work / "dense.npy"
        for kind, genes, samples, threshold, *flags in _DENSE:
            if kind == "Gaussian":
                values = np.random.default_rng(0).standard_normal((genes, samples), np.float32)
            else:
                values = np.load(self._catalogue(f"c{genes}x{samples}.npy", genes, "--samples", samples))
            np.save(table, (np.log1p(values) if kind == "log-scaled" else values).astype(np.float32))
            ours = self._correlate(table, "--threshold", threshold, *flags)
            label = " ".join([f"{genes:,} x {samples:,} {kind} at {threshold}", *flags])
            _show(label, *ours, self._blas(table, threshold, 3))

    def million(self, genes: int = 1_000_000) -> None:
        self._warm()
        _show(f"{genes:,} x 800", *self._correlate(self._catalogue(f"c{genes // 10**6}m.npy", genes)))

    def metaprof(self) -> None:
        self.million(3_000_000)

    def _species_table(self, name: str, *options: object) -> tuple[Path, pd.DataFrame]:
        table = self._catalogue(name, 20_000, "--samples", 300, "--species-size", 200, *options)
        return table, pd.read_table(table.with_suffix(".labels.tsv"), index_col=0)

    def species(self) -> None:
        """Planted species: beside canopy2, and then on harder tables."""
        self._warm()
        (table, truth), output = self._species_table("s20.tsv"), self._work / "g.tsv"
        commands = {"gpubio": [*GPUBIO, "species", table, "-o", output, "--canopy", "-q", "--device", "cpu"]}
        if self._canopy:
            commands["canopy2"] = [self._canopy, "-i", table, "-o", output, "-c", f"{output}.c", "-n", 2, "--seed", 1]
            commands["canopy2"] += ["--progress_stat_file", f"{output}.log"]
        for name, command in commands.items():
            timing = run(command)
            _show(name, timing, f"{_recovered(pd.read_table(output, names=['group', 'gene']), truth)} of 50 species")
        for options in ("--seed 7", "--seed 7 --depth 1.5", "--seed 7 --dispersion 0.2", "--seed 7 --samples 100"):
            table, truth = self._species_table(f"s{options.replace(' ', '').replace('.', '')}.npy", *options.split())
            members = gpubio.species(table).classes.join(truth, on="gene")
            right = (members["class"] == members.kind).groupby(members.kind).sum() / truth.kind.value_counts()
            classed = f"{right['core']:.0%} of core and {right['accessory']:.0%} of accessory genes found as such"
            print(f"{options}: {_recovered(members[['group', 'gene']], truth)} of 50 species, {classed}")

    def genomes(self) -> None:
        """Real tables' labelled genomes, beside what their true mean profiles would gather."""
        mgs = pd.read_table(self._data / "metahit_genes.tsv.gz", dtype=str).set_index("gene").mgs
        taxa = pd.read_csv(self._data / "concoct_species.csv.gz", header=None, index_col=0)[1]
        labellers = {
            "mouse_mag_windows.tsv.gz": lambda names: names.str[:5],
            "metahit_counts.tsv.gz": lambda names: names.map(mgs),
            "concoct_inputtable.tsv.gz": lambda names: names.map(taxa),
        }
        for name, label in labellers.items():
            table = gpubio.read_table(self._data / name)
            values = table.to_pandas()
            labels = pd.Series(label(values.index), values.index).dropna()
            found = _best_groups(gpubio.species(table).genes.set_index("gene").group, labels)
            # The Hellinger distance to each genome's mean, which no method can know.
            means = np.sqrt(values.groupby(labels).mean())
            nearest = (np.sqrt(values) @ means.div(np.linalg.norm(means, axis=1), axis=0).T).idxmax(axis=1)
            both = found.join(_best_groups(nearest, labels).iloc[:, 1:].add_suffix(" by true means")).round(3)
            missed = both[(found.complete < 0.8) | (found.pure < 0.9)]
            print(f"{name}: {len(both) - len(missed)} of {len(both)} are 90% pure and 80% complete. The others:")
            print(missed.to_string())


def _best_groups(groups: pd.Series, labels: pd.Series) -> pd.DataFrame:
    """For each label: its genes, their share in its best group, and their share of that group's labelled genes."""
    shared = pd.crosstab(labels, groups.astype(str).reindex(labels.index)).reindex(labels.unique(), fill_value=0)
    most, sizes = shared.max(axis=1), labels.value_counts()
    pure = most / shared.sum()[shared.idxmax(axis=1)].to_numpy()
    return pd.DataFrame({"genes": sizes, "complete": most / sizes, "pure": pure})


def _show(label: str, ours: Run, what: str, blas: Run | None = None) -> None:
    line = f"{label}, {what}: {ours.seconds:.1f} s ({ours.cpu_seconds:.1f} CPU s, {ours.megabytes:,.0f} MB)"
    if blas:
        line += f"; BLAS {blas.seconds:.1f} s ({blas.cpu_seconds:.1f} CPU s)"
        line += f": {blas.seconds / ours.seconds:.1f}x ({blas.cpu_seconds / ours.cpu_seconds:.1f}x)"
    print(line, flush=True)


def _compare(store: zarr.Group, units: np.ndarray) -> tuple[int, float]:
    """Fail unless the store has exactly NumPy's pairs. Returns how many are ties, and the largest error of r."""
    a, b, r = (store[name][:] for name in ("gene_a", "gene_b", "r"))
    done, ties, error = 0, 0, 0.0
    for start in range(0, len(units), 64):
        band = units[start : start + 64] @ units[start:].T
        band[:, :64][np.tril_indices(len(band))] = np.nan
        passes = band >= 0.9 - 1e-12
        places, expected = np.flatnonzero(passes), band[passes]
        span = slice(done, done + len(places))
        found = (a[span].astype(np.int64) - start) * band.shape[1] + b[span] - start
        assert np.array_equal(found, places), f"the pairs differ from gene {start} on"
        done, ties = span.stop, ties + int((expected < 0.9 + 1e-12).sum())
        error = max(error, np.abs(r[span] - expected).max(initial=0))
    assert done == len(r), "there are extra pairs"
    return ties, error


def _recovered(groups: pd.DataFrame, truth: pd.DataFrame) -> int:
    """Species that have a group that is 95% pure, and holds 80% of their core genes."""
    members = groups.join(truth, on="gene")
    counts = members.assign(core=members.kind == "core").groupby(["species", "group"]).core.agg(["size", "sum"])
    counts = counts.reset_index().query("species >= 0")
    pure = counts["size"] >= 0.95 * counts.group.map(groups.group.value_counts())
    whole = counts["sum"] >= 0.8 * counts.species.map(truth[truth.kind == "core"].species.value_counts())
    return int(counts.species[pure & whole].nunique())


def main() -> None:
    parts = ["agreement", "speed", "dense", "species", "genomes", "million", "metaprof"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("generator", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default the first five")
    parser.add_argument("--canopy", type=Path, help="canopy2's program")
    parser.add_argument("--work", type=Path, help="keep the generated tables here")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts or parts[:5]:
            getattr(Bench(options, options.work or Path(folder)), part)()


if __name__ == "__main__":
    main()
