"""What the common tools call the columns and rows of their tables. Nothing else in the readers knows of a tool.

A pattern must match a whole heading, in any case, and a blank in it stands for any mark between words, or for none.
"""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns).replace(" ", r"[\s._-]?"), re.IGNORECASE)


_FEATURE = "gene|contig|feature|transcript|tx|target|otu|asv|taxon|clade|genome|protein|locus|seq(?:uence)?"

# The heading above the rows' names, where it has no other
CORNER = _any_of("#.*", "(gene|contig|feature|otu|asv|sample|row|taxon|profile|group|bin)?s? (id|name)?s?")
SAMPLE_NAMES = _any_of("sample.*", "(run|subject|patient)( id)?")
SAMPLE_KEY = _any_of("sample( id| name)?")
FEATURE_NAMES = _any_of(f"({_FEATURE}) (id|name)?")
NAMES = _any_of(FEATURE_NAMES.pattern, "(gene )?(name|symbol)", "t name", "id", "attributes")
SHARED_FILE = _any_of("label\tgroup\tnum(otu|asv)s")  # the first headings of mothur's
# Columns that may stand before the names, or anywhere else, and are never samples
ROW_NUMBERS = _any_of(r"unnamed: \d+", r"\.\.\.\d+", r"index|level 0|row( number| names?)?|no\.|nr\.?")
BEFORE_NAMES = _any_of(
    "", r"x(\.\d+)?|n|no|v1", "key", "label", "perc", "taxlevel", "chr(om(osome)?)?", ROW_NUMBERS.pattern
)
BEFORE_GENES = _any_of("label|num(otu|asv)s", ROW_NUMBERS.pattern)  # where samples are in rows
COUNTERS = _any_of(
    BEFORE_NAMES.pattern, "i|idx|rank|order|num(ber)?|(sl?|sr|serial) no|serial|line"
)  # if they count up
_UNIT = r"( (in )?[(\[]?(bp|nt|bases|kbp?|mbp?|aa)[)\].]?)?"
LENGTHS = _any_of(
    rf"(.*[\s._-]|{_FEATURE}|eff(ective)?|ref|orf|cds|exon|[qst])?len\.?{_UNIT}",
    rf"(.*lengths?[)\]]?( of .+)?|l(ä|ae)nge|longueur){_UNIT}",
    r"(eff(ective)? |gene )?length[._]+([xy]|\d+)",  # repeated by a join in pandas or R
    rf"(({_FEATURE}) )?(size|width){_UNIT}",
    "(n |num |total )?(bases|base pairs|(?-i:bp|kb))",
)
ANNOTATION = _any_of(
    "totalAvgDepth|position|chr|chrom(osome)?|seqnames|strand",  # MetaBAT, featureCounts, Bioconductor
    r"(.*[\s._-])?gc (content|perc(ent)?|pct|%|\(%\))|(%|percent|ref|read) gc",  # BioMart, SqueezeMeta, BBMap
    "num exons|copies|class code|gene short name|.+_status",  # Ballgown, HOMER, Cufflinks
    "p?ident(ity)?|e value|bit score|completeness|contamination",  # BLAST, CheckM
    "amplicon|cloud|chimera|spread|quality|references",  # swarm
    "taxonomy|consensus lineage|confidence",  # QIIME
    "num(otu|asv)s|label|taxlevel|rank id|daughterlevels",  # mothur
    "(ncbi|clade)? tax(on(omy)?)? id|taxonomy lvl|lvl type|tax rank",  # Bracken, MetaPhlAn
    "perc|tot (all|lvl)",  # KrakenTools
    r"entrez.*|gene callers id|__parent__|transcript id\(s\)",  # anvi'o, RSEM
    "base mean|log2 fold change|lfc se|log fc|log cpm|ave expr|p val(ue)?|p adj|adj p val|q val(ue)?|fdr",  # DESeq2
    "prevalence|occurrences?|occupancy|(n|num|number of) samples|(std|st) dev",
    NAMES.pattern,
    ROW_NUMBERS.pattern,
)
# These are annotation if the first rows have no number in them. Some might else be samples.
TAXA = _any_of("domain|(super)?kingdom|phylum|class|order|family|genus|species|strain")
TEXT = _any_of(
    TAXA.pattern,
    "lineage|rank",
    "category|method|molecule|status|annotation/divergence",
    "description|remarks?|notes?|comments?|product|function|annotation|(gene )?(bio)?type|(ko|cog|pfam|ec|go)",
)
LINEAGES = _any_of("((gtdb|ncbi|consensus|full) )?(taxonomy|lineage|classification)|taxon")
RANKS = _any_of("taxlevel|lvl type|taxonomy lvl|tax rank")
OTHER_IDS = _any_of(r".*[\s._]id")
GC = _any_of("gc")
# Runs of neighbouring columns that place a gene. Apart, they may be times or controls.
COORDINATES = [
    tuple(map(_any_of, run.split(";")))
    for run in (
        ";".join(f"(chrom|cds|{_FEATURE})? ({end})( pos(ition)?)?{_UNIT}" for end in ("start|begin", "end|stop")),
        "from;to",
        "chr(om(osome)?)?|contig|rname;pos",
        "score;strand",
        "strand;phase",
    )
]
# Columns or rows that sum up the others
_OF_WHAT = "( (of )?(reads|counts?|(rel(ative)? )?abundance|cov(erage)?|depth|expr(ession)?|[ct]pm|[fr]pkm))?:?"
SUMS = _any_of(f"((grand|row|col(umn)?) )?(totals?|sums?|summe|gesamt){_OF_WHAT}")
AVERAGES = _any_of(f"((row|col(umn)?) )?(means?|average|avg|median){_OF_WHAT}")
EXTREMES = {_any_of(f"(row )?max(imum)?{_OF_WHAT}"): max, _any_of(f"(row )?min(imum)?{_OF_WHAT}"): min}
GROUP_AVERAGES = _any_of(r".+[\s._-](mean|average|avg|median)")
# What is said of each sample, where samples are in rows
METADATA = _any_of(
    "age|bmi|sex|gender|ph|site|treatment|condition|disease|diagnosis",
    "day|week|year|time( point)?|batch|plate|rep(licate)?|group|subject|patient|weight|height",
    "temp(erature)?|lat(itude)?|long(itude)?|(?-i:Lon|LON)|depth|reads|lib(rary)? size",
)

# What may come with a sample's name, if it has several columns: CoverM, Bracken, MetaBAT, CONCOCT, salmon, kallisto,
# RSEM, StringTie, tximport, samtools coverage, KrakenTools. Where one is the start of another, the longer is first.
ABUNDANCES = _any_of(
    r"rel(?:ative)? ab(?:und(?:ance)?)?(?: \(%\))?|abundance(?: (?:rpks?|cpm|relab))?",
    "(?:read|raw|est|expected|norm(?:ali[sz]ed)?) counts?|counts?|reads per base|(?:num|mapped|new est) reads|reads",
    "mapped|tpm|fpkm|rpkm|rpk|cpm|rpm|tmm|vst|rlog|prop(?:ortion)?|frac(?:tion(?: total reads)?)?|percent(?:age)?|pct",
    "(?:total|unique) (?:gene|exon) reads|raw (?:read|base) count|(?:lfq )?intensity|ibaq|%",  # CLC, MaxQuant
    "cov mean sample|(?:(?:trimmed )?mean|median)(?: depth| cov(?:erage)?)?|cov(?:erage)?|depth",
)
WEAK_ABUNDANCES = _any_of(
    "num|all|lvl|raw|normali[sz]ed|abs(?:olute)?|rel(?:ative)?"
)  # alone, each may be a sample's name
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
MAYBE_FEATURE = _any_of(r"((?-i:g)|species|taxon|bin|mag|contig|feature) \d+|gene \w+")  # samples may be called so too
SAMPLE_LIKE = _any_of(r"(s|sample|subject|patient|site|mouse) \d+\w?|[SED]R[RSX]\d{5,}.*|SAM[NED]A?\d+")
ONLY_SAMPLE = _any_of(r"((?-i:S)|sample|subject|patient|mouse) \d+|[SED]R[RSX]\d{5,}|SAM[NED]A?\d+")  # and no gene

# Rows that count what belongs to no gene. A blank stands for any mark between words here too.
NOT_GENES = {
    *["unmapped", "reads unmapped", "not mapped", "no hit", "no hits", "unintegrated", "ungrouped"],  # HUMAnN, CoverM
    *["unclassified", "unknown", "unassigned", "unaligned", "-1", "*"],  # MetaPhlAn, Kraken, mOTUs, samtools idxstats
    *(
        f"{kind} {what}"
        for kind in ("unmapped", "unclassified", "unassigned", "unaligned")
        for what in ("reads", "read")
    ),
    *(f"Unassigned_{cause}" for cause in ("NoFeatures", "Unmapped", "MultiMapping", "Ambiguity")),  # featureCounts
    *["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"],  # STAR
    *(
        f"{start}{name}"  # htseq-count; before 0.6 without underscores, and by R with an X
        for start in ("__", "_", "", "X__")
        for name in ["no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"]
    ),
    *["total", "totals", "total:", "sum", "sums", "summe", "gesamt", "mean", "average", "median"],
    *("grand total", "column total", "column sum", "col sums", "library size", "lib size"),
    *(f"total {what}" for what in ("reads", "count", "counts", "mapped", "mapped reads", "abundance")),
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
# Lines of files whose columns are no samples at all
NOT_TABLES = {
    re.compile(r"N_unmapped\t(\d+)\t\1\t\1$"): "STAR's counts of one sample, unstranded and for each strand",
    re.compile(r"\*\t0\t0\t[1-9]\d*$"): "samtools idxstats of one sample: lengths, and mapped and unmapped reads",
    re.compile(r" *\d+\.\d+(\t\d+){2,4}\t[A-Z-]\d*\t\d+\t"): "Kraken's report of one sample",
}
