"""What the common tools call the columns and rows of their tables. Nothing else in the readers knows of a tool.

A pattern must match a whole heading, in any case, and a blank in it stands for any mark between words, or for none.
"""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns).replace(" ", r"[\s._-]?"), re.IGNORECASE)


_FEATURE = "gene|contig|feature|transcript|tx|target|otu|asv|taxon|clade|genome|protein|locus|seq(?:uence)?"

# The heading above the rows' names, where it has no other
CORNER = _any_of("#.*", "(gene|contig|feature|otu|asv|sample|row|taxon|profile|group|bin)?s? (id|name)?s?")
SAMPLE_NAMES = _any_of("sample.*", "run( id)?")
NAMES = _any_of(f"({_FEATURE}) (id|name)?", "(gene )?(name|symbol)", "id", "attributes")
# Columns that may stand before the names, or anywhere else, and are never samples
ROW_NUMBERS = _any_of(r"unnamed: \d+", r"\.\.\.\d+", r"index|level 0|row( number| names?)?|no\.|nr\.?")
BEFORE_NAMES = _any_of(
    "", r"x(\.\d+)?|n|no|v1", "key", "label", "perc", "taxlevel", "chr(om(osome)?)?", ROW_NUMBERS.pattern
)
LENGTHS = _any_of(
    r"(.*[\s._-]|contig|gene|eff(ective)?|seq|tx|transcript)?len(gths?)?( \(?(bp|nt|bases|kb|aa)\)?)?",
    rf"(({_FEATURE}) )?(size|width)( \(?(bp|nt|kb|mb)\)?)?|bp",
)
ANNOTATION = _any_of(
    "totalAvgDepth|gc (content|percent|pct|%)|% gc|position|chr|chrom(osome)?|strand",  # MetaBAT, featureCounts
    "taxonomy|consensus lineage|confidence",  # QIIME
    "numOtus|label|taxlevel|rank id|daughterlevels",  # mothur
    "(ncbi|clade)? tax(on(omy)?)? id|taxonomy lvl|lvl type|tax rank|perc",  # Bracken, MetaPhlAn, KrakenTools
    r"entrez.*|gene callers id|__parent__|transcript id\(s\)",  # anvi'o, RSEM
    "base mean|log2 fold change|lfc se|log fc|log cpm|ave expr|p val(ue)?|p adj|adj p val|q val(ue)?|fdr",  # DESeq2
    "prevalence|(std|st) dev",
    NAMES.pattern,
    ROW_NUMBERS.pattern,
)
# These are annotation if the first rows have no number in them. Some might else be samples.
TEXT = _any_of(
    "domain|(super)?kingdom|phylum|class|order|family|genus|species|strain|lineage|rank",
    "description|remarks?|notes?|comments?|product|function|annotation|(gene )?(bio)?type|(ko|cog|pfam|ec|go)",
)
RANKS = _any_of("taxlevel|lvl type|taxonomy lvl|tax rank")
OTHER_IDS = _any_of(r".*[\s._]id")
GC = _any_of("gc")
# Runs of neighbouring columns that place a gene. Apart, they may be times or controls.
COORDINATES = [
    tuple(map(_any_of, run.split(";")))
    for run in (
        "(chrom|gene|tx)? start( pos)?;(chrom|gene|tx)? (end|stop)( pos)?",
        "chr(om(osome)?)?|contig|rname;pos",
        "score;strand",
        "strand;phase",
    )
]
# Columns or rows that sum up the others
_OF_WHAT = r"( (of )?(reads|counts?|abundance|coverage|depth))?:?"
SUMS = _any_of(f"((grand|row|col(umn)?) )?(totals?|sums?|summe|gesamt){_OF_WHAT}")
AVERAGES = _any_of(f"((row|col(umn)?) )?(means?|average|avg|median){_OF_WHAT}")
GROUP_AVERAGES = _any_of(r".+[\s._-](mean|average|avg|median)")
# What is said of each sample, where samples are in rows
METADATA = _any_of(
    "age|bmi|sex|ph|day|week|year|time( point)?|batch|plate|rep(licate)?|group|subject|patient|weight|height",
    "temp(erature)?|lat(itude)?|lon(gitude)?|depth|reads|lib(rary)? size",
)

# What may come with a sample's name, if it has several columns: CoverM, Bracken, MetaBAT, CONCOCT, salmon, kallisto,
# RSEM, StringTie, tximport, samtools coverage, KrakenTools. Where one is the start of another, the longer is first.
ABUNDANCES = _any_of(
    r"rel(?:ative)? ab(?:und(?:ance)?)?(?: \(%\))?|abundance(?: (?:rpks?|cpm|relab))?",
    "(?:read|raw|est|expected|norm(?:ali[sz]ed)?) counts?|counts?|reads per base|(?:num|mapped|new est) reads|reads",
    "mapped|tpm|fpkm|rpkm|rpk|cpm|rpm|tmm|vst|rlog|prop(?:ortion)?|frac(?:tion(?: total reads)?)?|percent(?:age)?|pct",
    "cov mean sample|(?:(?:trimmed )?mean|median)(?: depth| cov(?:erage)?)?|cov(?:erage)?|depth",
)
WEAK_ABUNDANCES = _any_of("num|all|lvl|raw|normali[sz]ed")  # alone, each may be a sample's name
OTHER_MEASURES = _any_of(
    "(?:eff(?:ective)? )?len(?:gth)?|var(?:iance)?|sd|st dev|std(?: dev| err)?|iso pct|anir|mean (?:base|map) q",
    "covered (?:fraction|bases|percent)|cov bases|percentage covered sample|breadth|detection",
    "kraken assigned reads|added reads|unmapped(?: reads)?|conf (?:lo|hi)",
)

# Names that show what a table's columns or rows are
FEATURE_LIKE = _any_of(
    r"(gene|z?otu|asv|esv|sv|denovo|msp|cag) \d+|[ACGTN]{40,}|[0-9a-f]{32}",  # also DADA2's sequences, QIIME's hashes
    r"[dkpcofgst]__.*|D_0__.*|UniRef\d+_.*|(K|PF)\d{5}(\W.*)?|COG\d{4}|ENS[A-Z]*[GT]\d{11}.*",
)
SAMPLE_LIKE = _any_of(r"(s|sample|subject|patient|site|mouse) \d+\w?|[SED]R[RSX]\d{5,}.*|SAM[NED]A?\d+")

# Rows that count what belongs to no gene
NOT_GENES = {
    *["unmapped", "reads_unmapped", "unintegrated", "ungrouped"],  # HUMAnN, CoverM
    *["unclassified", "unknown", "unassigned", "unaligned", "-1", "*"],  # MetaPhlAn, Kraken, mOTUs, samtools idxstats
    *["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"],  # STAR
    *(
        f"{start}{name}"  # htseq-count; before 0.6 without underscores, and by R with an X
        for start in ("__", "", "X__")
        for name in ["no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"]
    ),
    *["total", "totals", "total:", "sum", "sums", "summe", "gesamt", "mean", "average", "median"],
    *("grand total", "total reads", "total_reads", "total counts", "column total", "library size"),
}
RANK_PREFIXES = {"domain": "dk", "kingdom": "kd", "phylum": "p", "class": "c", "order": "o", "family": "f"}
RANK_PREFIXES |= {"genus": "g", "species": "s", "strain": "t", "sgb": "t"}

# Tables without a header. If each of the first rows starts so, between tabs, its columns have these headings.
_SPAN, _WORD = r"[^\t]+\t\d+\t\d+", r"[^\t]*[^\t\d.eE+-][^\t]*"
UNHEADED = {
    re.compile(rf"{_SPAN}\t[^\t]+\t[\d.]+\t[-+.]\t"): "chr start end name score strand",  # bedtools multicov
    re.compile(rf"{_SPAN}\t(?!NA\t){_WORD}\t"): "chr start end name",  # samtools bedcov
    re.compile(rf"[^\t]+\t[^\t]+\t{_SPAN}\t[^\t]+\t[-+.]\t[012.]\t"): (
        "chr type type start end score strand phase attributes"  # the same of a GFF
    ),
}
# First lines of files whose columns are no samples at all
NOT_TABLES = {
    re.compile(r"N_unmapped\t(\d+)\t\1\t\1$"): "STAR's counts of one sample, unstranded and for each strand",
    re.compile(r" *\d+\.\d+(\t\d+){2,4}\t[A-Z-]\d*\t\d+\t"): "Kraken's report of one sample",
}
