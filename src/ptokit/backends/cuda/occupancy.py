"""How many blocks share a multiprocessor. Generated code holds the assembler to it, and the planner counts on it."""

REGISTERS = 64  # Of a thread. Left to itself, the assembler either takes far more, or spills in order to take fewer.
_PROCESSOR_REGISTERS = 65536
_PROCESSOR_BYTES = 228 * 1024  # Of shared memory, on sm_90 and sm_100. The others have less.
_RESERVED_BYTES = 1024  # For each block.


def resident_blocks(threads: int, shared_bytes: int = 0, registers: int = REGISTERS) -> int:
    """A thread's registers are allotted eight at a time."""
    by_registers = _PROCESSOR_REGISTERS // (threads * (registers + 7 & -8))
    return max(min(by_registers, _PROCESSOR_BYTES // (shared_bytes + _RESERVED_BYTES), 2048 // threads, 32), 1)
