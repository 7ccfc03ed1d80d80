"""Names that PTO once had, or that it has and ptokit leaves out. None of them has an alias."""

from ptokit.isa.variants import VARIANTS

# What to write instead of each name that upstream dropped.
REMOVED = {
    "TSYNC": "pass the producer's event to the consumer as wait=",
    "TSUBVIEW": "copy the window into a tile of its own with TEXTRACT, or narrow the tile with set_valid",
    "TADDC": "write TADD, then TADD",
    "TSUBC": "write TSUB, then TADD",
    "TADDSC": "write TADDS, then TADD",
    "TSUBSC": "write TSUBS, then TADD",
    "TSUBRELU": "write TSUB, then TRELU",
    "TFUSEDMULADDRELU": "write TMADD, then TRELU",
    "TADDReluConv": "write TADD, TRELU, then TCVT",
    "TSUBRELUCONV": "write TSUB, TRELU, then TCVT",
    "TAddDeqRelu": "write TADD, TCVT to a float type, TMULS by the scale, TRELU, then TCVT",
    "TPairReduceSum": "TRESHAPE the tile so that each pair is a row, then write TROWSUM",
    "TGET_SCALE_ADDR": "place the scale tile yourself with TASSIGN, at the data's address >> 4",
}
# The formal specification's instructions for the Linx core, which no Ascend chip has, and what each does there.
LINX_ONLY = {
    "GMOV": "moves fragments of a tile among the four processing elements of one core; ptokit's cores have no such "
    "parts, so write TMOV within a core, or TPUSH and TPOP between cores",
}
# Old spellings, and the instruction's present name.
RENAMED = {
    "TCOPYIN": "TLOAD",
    "TCOPYOUT": "TSTORE",
    "TEXPANDSCALAR": "TEXPANDS",
    "TSELECT": "TSEL",
    "TCAST": "TCVT",
    "TFUSEDMULADD": "TMADD",
    "TMULADDDST": "TMULA",
}
BETWEEN_DEVICES = ("TPUT", "TGET", "TPUT_ASYNC", "TGET_ASYNC", "TNOTIFY", "TWAIT", "TTEST", "TBROADCAST", "TREDUCE")
CPP_BUILT_INS = {
    "get_block_idx": "core_id",
    "get_block_num": "core_count",
    "get_subblockid": "subcore_id",
    "GetBlockIdx": "core_id",
    "GetBlockNum": "core_count",
}


def why_missing(name: str) -> str | None:
    """What to tell someone who looks the name up, if it is one of these."""
    if name in REMOVED:
        return f"{name} was removed from PTO; instead, {REMOVED[name]}"
    if name in LINX_ONLY:
        return f"{name} belongs to the Linx core, where it {LINX_ONLY[name]}"
    if name in VARIANTS:
        return f"{name} is no function; it is {VARIANTS[name].call}"
    if name in RENAMED:
        return f"{name} is an old name; write {RENAMED[name]} instead"
    if name in CPP_BUILT_INS:
        return f"{name} is C++'s spelling; write pto.{CPP_BUILT_INS[name]}() instead"
    return f"{name} works between devices; write pto.comm.{name}" if name in BETWEEN_DEVICES else None
