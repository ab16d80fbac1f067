"""Plain writers of every input format, which share no code with the readers, and what gpubio reads from a file."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile
from functools import partial

import numpy as np
from xopen import xopen

import gpubio
from gpubio.io.sequences.site_values import read_site_values
from gpubio.io.tables.lengths import read_gene_lengths
from gpubio.msa.matrices import read_matrix

WIDTH = 20


def pieces(row, width=WIDTH):
    return [row[at : at + width] for at in range(0, len(row), width)]


def blocks(rows, first, later=None):
    """Interleaved text. `first` and `later` make the start of a line from its name."""
    cut = [
        [((later if at and later else first)(name), piece) for at, piece in enumerate(pieces(row))]
        for name, row in rows.items()
    ]
    return "\n".join("".join(f"{start}{piece}\n" for start, piece in block) for block in zip(*cut, strict=True))


def sites(rows):
    return len(next(iter(rows.values())))


def numbered(row, line):
    return "".join(
        line.format(at=WIDTH * n + 1, text=" ".join(pieces(piece, 10))) for n, piece in enumerate(pieces(row))
    )


def fasta(rows):
    return "".join(f">{name} about it\n" + "".join(f"{piece}\n" for piece in pieces(row)) for name, row in rows.items())


def pir(rows):
    return "".join(f">P1;{name}\nabout it\n" + "\n".join(pieces(row)) + "*\n" for name, row in rows.items())


def genbank(rows):
    head = "LOCUS       {} {} aa    linear\nDEFINITION  about it\n            and more\nCOMMENT     http://x/\nORIGIN\n"
    return "".join(head.format(n, len(row)) + numbered(row, "{at:9} {text}\n") + "//\n" for n, row in rows.items())


def uniprot(rows):
    head = (
        "ID   {0}   Reviewed;   {1} AA.\nAC   P12345;\nDE   about\nDE   it\nSQ   SEQUENCE   {1} AA;  1 MW;  0 CRC64;\n"
    )
    return "".join(head.format(n, len(row)) + numbered(row, "     {text}\n") + "//\n" for n, row in rows.items())


def embl(rows):
    head = "ID   {0}; SV 1; linear; DNA; STD; HUM; {1} BP.\nXX\nDE   about it\nSQ   Sequence {1} BP;\n"
    return "".join(head.format(n, len(row)) + numbered(row, "     {text} {at:9}\n") + "//\n" for n, row in rows.items())


def phylip(rows, name="{:10}".format, interleaved=True):
    wrapped = "".join(name(key) + "\n".join(pieces(row)) + "\n" for key, row in rows.items())
    return f" {len(rows)} {sites(rows)}\n" + (blocks(rows, name, lambda _: "") if interleaved else wrapped)


def nexus(rows):
    kind = "protein" if set("".join(rows.values()).upper()) & set("EFILPQ") else "dna"
    head = (
        f"#NEXUS\nbegin data;\ndimensions ntax={len(rows)} nchar={sites(rows)};\nformat datatype={kind} interleave;\n"
    )
    return f"{head}matrix\n" + blocks(rows, "'{}' ".format) + ";\nend;\n"


def clustal(rows):
    return "CLUSTAL W (1.83) multiple sequence alignment\n\n" + blocks(rows, "{:12} ".format).replace(
        "\n\n", "\n  *:\n\n"
    )


def stockholm(rows):
    return "# STOCKHOLM 1.0\n#=GF ID family\n\n" + blocks(rows, "{:12} ".format) + "//\n"


def msf(rows):
    names = "".join(f" Name: {name} oo  Len: {sites(rows)}  Check: 1  Weight: 1.0\n" for name in rows)
    dotted = {name: row.replace("-", ".") for name, row in rows.items()}
    return f"PileUp\n\n MSF: {sites(rows)}  Type: P  Check: 1 ..\n\n{names}\n//\n\n" + blocks(dotted, "{:12} ".format)


UNALIGNED = {"FASTA": fasta, "PIR": pir, "GenBank": genbank, "UniProt": uniprot, "EMBL": embl}
ALIGNED = {
    "FASTA": fasta,
    "PHYLIP": phylip,
    "PHYLIP sequential": partial(phylip, interleaved=False),
    "PHYLIP relaxed": partial(phylip, name="{} ".format),
    "NEXUS": nexus,
    "Clustal": clustal,
    "Stockholm": stockholm,
    "MSF": msf,
}


def delimited(cells, separator="\t", point=".", quote="", corner="id"):
    """`cells` maps each row's name to a mapping from the columns' names to numbers."""
    header = [*([] if corner is None else [corner]), *next(iter(cells.values()))]
    rows = [[name, *(repr(value).replace(".", point) for value in row.values())] for name, row in cells.items()]
    return "".join(separator.join(f"{quote}{cell}{quote}" for cell in row) + "\n" for row in (header, *rows))


def phylip_matrix(cells, lower=False):
    rows = [
        f"{name:10} " + " ".join(map(repr, [*row.values()][: at if lower else None]))
        for at, (name, row) in enumerate(cells.items())
    ]
    return "\n".join([f"{len(cells):5}", *rows, ""])


def biom(cells):
    values = [[i, j, value] for i, row in enumerate(cells.values()) for j, value in enumerate(row.values()) if value]
    rows, columns = ([{"id": name} for name in names] for names in (cells, next(iter(cells.values()))))
    table = {"rows": rows, "columns": columns, "shape": [len(rows), len(columns)], "matrix_type": "sparse"}
    return json.dumps(table | {"data": values}, ensure_ascii=False, indent=1)


def saved(save):
    save(stream := io.BytesIO())
    return stream.getvalue()


def workbook(cells, top=(), left=0):
    import openpyxl

    book = openpyxl.Workbook()
    for row in (*top, ["id", *next(iter(cells.values()))], *([name, *row.values()] for name, row in cells.items())):
        book.active.append([None] * left + list(row))
    return saved(book.save)


def biom2(cells):
    import h5py

    values = np.array([list(row.values()) for row in cells.values()], float)
    parts = {"indptr": np.r_[0, np.count_nonzero(values, axis=1).cumsum()], "indices": values.nonzero()[1]}
    with h5py.File(stream := io.BytesIO(), "w") as file:
        file["observation/ids"], file["sample/ids"] = list(cells), list(next(iter(cells.values())))
        file.create_group("observation/matrix").update(parts | {"data": values[values.nonzero()]})
    return stream.getvalue()


DELIMITED = {
    "TSV": delimited,
    "CSV": partial(delimited, separator=","),
    "semicolons": partial(delimited, separator=";", point=","),
    "quoted": partial(delimited, separator=",", point=",", quote='"'),
    "R": partial(delimited, separator=" ", quote='"', corner=None),
}
TABLES = DELIMITED | {"BIOM": biom}
MATRICES = DELIMITED | {"PHYLIP": phylip_matrix, "PHYLIP triangle": partial(phylip_matrix, lower=True)}


def read_sequences(path):
    return {record.id: str(record.seq).upper() for record in gpubio.read_sequences(path)}


def read_alignment(path):
    return dict(gpubio.alignment(path).items())


def _cells(frame):
    return {
        name: dict(zip(frame.columns, row, strict=True))
        for name, row in zip(frame.index, frame.values.tolist(), strict=True)
    }


def read_table(path, **layout):
    return _cells(gpubio.read_table(path, **layout).to_pandas())


def read_distances(path):
    return _cells(gpubio.read_distances(path).distance.to_pandas())


def read_profiles(path):
    return {hmm.name: np.asarray(hmm.match_emissions, float).round(4).tolist() for hmm in gpubio.read_profiles(path)}


def read_tree(path):
    """Each leaf's branch, and the leaves beside it."""
    tree = gpubio.Tree.read(path)
    beside = [
        [name for name, other in zip(tree.names, tree.parents, strict=False) if other == parent]
        for parent in tree.parents
    ]
    return {name: (repr(float(tree.lengths[leaf])), beside[leaf]) for leaf, name in enumerate(tree.names)}


def profile(name, emissions):
    """A DNA profile with these match probabilities."""

    def line(start, values, end=""):
        return f"{start:>7} " + " ".join(f"{-np.log(p):z8.5f}" if p else "       *" for p in values) + f"{end}\n"

    moves = [0.9, 0.05, 0.05, 0.5, 0.5, 0.5, 0.5]
    stats = "".join(f"STATS LOCAL {stage} -5.0 0.7\n" for stage in ("MSV", "VITERBI", "FORWARD"))
    text = (
        f"HMMER3/f [3.4]\nNAME  {name}\nLENG  {len(emissions)}\nALPH  DNA\n{stats}HMM     A C G T\n  m->m m->i m->d\n"
    )
    text += line("", [0.25] * 4) + line("", [*moves[:5], 1, 0])
    for node, row in enumerate(emissions, 1):
        last = [0.9, 0.1, 0, 0.5, 0.5, 1, 0] if node == len(emissions) else moves
        text += line(node, row, " - - - - -") + line("", [0.25] * 4) + line("", last)
    return text + "//\n"


_RNG = np.random.default_rng(1)
NAMES = ["Müller", "alpha_2", "b.3", "Šimek", "fifth", "sixth"]


def _family(letters):
    first = _RNG.choice(list(letters), 47)
    return {name: "".join(np.where(_RNG.random(47) < 0.2, _RNG.choice(list(letters), 47), first)) for name in NAMES}


DNA, PROTEINS = _family("ACGTACGT-"), _family("ACDEFGHIKLMNPQRSTVWY")
COUNTS = {
    name: {f"é{j}": float(_RNG.integers(1, 999) / 4 * (j != i)) for j in range(5)} for i, name in enumerate(NAMES)
}
DISTANCES = {a: {b: (i != j) * (1 + i * j / 8) for j, b in enumerate(NAMES)} for i, a in enumerate(NAMES)}
EMISSIONS = {name: [[1, 0, 0, 0], *(_RNG.permutation([0.1, 0.2, 0.3, 0.4]).tolist() for _ in "abc")] for name in NAMES}
PAIRS = [NAMES[:2], NAMES[2:4], NAMES[4:]]
SCORES = {a: [5.0 if a == b else -1.0 - i - j for j, b in enumerate("ACGT")] for i, a in enumerate("ACGT")}

# Each format's reader, a clean file, and the value of that file.
TEXTS = {
    **{
        f"proteins in {name}": (read_sequences, write(PROTEINS), PROTEINS)
        for name, write in (ALIGNED | UNALIGNED).items()
    },
    **{f"alignment in {name}": (read_alignment, write(DNA), DNA) for name, write in ALIGNED.items()},
    **{f"table in {name}": (read_table, write(COUNTS), COUNTS) for name, write in TABLES.items()},
    **{f"matrix in {name}": (read_distances, write(DISTANCES), DISTANCES) for name, write in MATRICES.items()},
    "profiles": (read_profiles, "".join(profile(name, rows[1:]) for name, rows in EMISSIONS.items()), EMISSIONS),
    "tree": (
        read_tree,
        "(" + ",\n".join(f"({a}:0.25,\n{b}:0.25):1" for a, b in PAIRS) + ");\n",
        {name: ("0.25", pair) for pair in PAIRS for name in pair},
    ),
    "gene lengths": (
        read_gene_lengths,
        "gene\tgroup\tlength\n" + "".join(f"{name}\tcore\t{900 + len(name)}\n" for name in NAMES),
        {name: 900 + len(name) for name in NAMES},
    ),
    "weights": (lambda path: {"all": read_site_values(path)}, "019\nAZ1\n", {"all": [0, 1, 9, 10, 35, 1]}),
    "scores": (
        lambda path: dict(zip("ACGT", read_matrix(path, "ACGT").tolist(), strict=True)),
        "# scores\n  A C G T\n" + "".join(f"{a} {' '.join(map(str, row))}\n" for a, row in SCORES.items()),
        SCORES,
    ),
}


def zipped(data, *others):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("data", *others):
            archive.writestr(name, data)
    return stream.getvalue()


def zstandard(data):
    with xopen(stream := io.BytesIO(), "wb", format="zst", threads=0) as file:
        file.write(data)
    return stream.getvalue()


def in_two(compress):
    return lambda data: compress(data[: len(data) // 2]) + compress(data[len(data) // 2 :])


# Ways to save a file that must not change its value: of its lines, of its characters, and of its bytes.
LAYOUTS = {
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n") + "\t\n",
    "no final newline": str.rstrip,
    "blanks at line ends": lambda text: re.sub(r"(?<=.)\n", " \n", text),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "CRLF twice over": lambda text: text.replace("\n", "\r\r\n"),
}
ENCODINGS = {
    "UTF-8": str.encode,
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "Windows-1252": lambda text: text.encode("cp1252"),
}
COMPRESSIONS = {
    "gzip": partial(gzip.compress, mtime=0),
    "bzip2": bz2.compress,
    "xz": partial(lzma.compress, preset=0),
    "Zstandard": zstandard,
    "zip": zipped,
}
PACKINGS = {
    **COMPRESSIONS,
    **{f"{name} in two parts": in_two(COMPRESSIONS[name]) for name in ("gzip", "bzip2", "xz", "Zstandard")},
    "gzip twice": lambda data: gzip.compress(gzip.compress(data)),
    "zip from a Mac": lambda data: zipped(data, "__MACOSX/._data"),
}
