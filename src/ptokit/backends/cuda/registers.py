"""Find the tiles that can stay in registers from one loop to the next, and so need no shared memory or barrier.

- A tile of one element, such as a total, is a variable that every thread holds.
- A tile whose every element is only ever touched by one thread is an array of that thread's packs, one for each turn.
"""

from __future__ import annotations

from collections import defaultdict

from ptokit import ir
from ptokit.backends.cuda.teams import LOOPS, Teams, has_free_width, is_in_place, loads_of, teams_for, writes_in_place

_SPARE_REGISTERS = 24  # Of a thread's 64, for all such arrays together.


class Registers:
    """It also settles each loop's `teams`, since loops that share a tile in registers must deal it out alike."""

    def __init__(self, body: ir.Block, threads: int) -> None:
        loops = [statement for statement in ir.walk(body) if isinstance(statement, LOOPS)]
        self.teams: dict[ir.Statement, Teams] = {loop: teams_for(loop, threads) for loop in loops}
        self.packs: dict[ir.Tile, Teams] = {}
        self._users: dict[ir.Tile, list[ir.Statement]] = defaultdict(list)
        for statement in ir.walk(body):
            for buffer in dict.fromkeys(effect.buffer for effect in ir.effects(statement)):
                if isinstance(buffer, ir.Tile):
                    self._users[buffer].append(statement)
        self.scalars = {tile for tile in self._users if tile.shape == (1, 1)}
        while refused := {tile for tile in self.scalars if not self._all_threads_know(tile, threads)}:
            self.scalars -= refused
        self._choose_packs()

    def holds(self, buffer: ir.Memory) -> bool:
        return isinstance(buffer, ir.Tile) and (buffer in self.scalars or buffer in self.packs)

    def turns(self, tile: ir.Tile) -> int:
        return -(-tile.shape[1] // self.packs[tile].span)

    def is_scalar_code(self, loop: ir.Statement) -> bool:
        """Whether a loop has one position and sets only scalars, so that every thread runs all of it."""
        if not isinstance(loop, ir.Fused) or not (loop.rows is loop.cols is ir.ONE):
            return False
        steps = [step for step in loop.steps if not isinstance(step, ir.Let)]
        sets_scalars = all(isinstance(step, ir.Map) and step.dst in self.scalars for step in steps)
        return sets_scalars and all(load.op == "load" for load in loads_of(loop))

    def _all_threads_know(self, tile: ir.Tile, threads: int) -> bool:
        for user in self._users[tile]:
            if not isinstance(user, ir.Primitive) or self.is_scalar_code(user):
                continue
            if not isinstance(user, LOOPS) or any(x.op == "bit" and x.payload is tile for x in loads_of(user)):
                return False
            for step in _writers(user, tile):
                is_total = step.axis == 1 if isinstance(step, ir.Reduce) else isinstance(step, ir.Compress)
                is_packed = isinstance(step, ir.Compress) and step.dst is tile
                if not is_total or is_packed or self.teams[user].size < threads:
                    return False
        return True

    def _choose_packs(self) -> None:
        spare, settled = _SPARE_REGISTERS, set[ir.Statement]()
        for tile, users in sorted(self._users.items(), key=lambda entry: -len(entry[1])):
            if tile in self.scalars or not all(self._stays_with_its_thread(tile, user) for user in users):
                continue
            dealt = {self.teams[user] for user in users if user in settled}
            teams = dealt.pop() if dealt else max((self.teams[user] for user in users), key=lambda teams: teams.width)
            needed = -(-tile.shape[1] // teams.span) * teams.width * max(tile.dtype.itemsize // 4, 1)
            alike = not dealt and all(self.teams[user].size == teams.size for user in users)
            if alike and tile.shape[0] <= teams.number and needed <= spare:
                self.packs[tile], spare = teams, spare - needed
                self.teams |= dict.fromkeys(users, teams)
                settled.update(users)

    def _stays_with_its_thread(self, tile: ir.Tile, user: ir.Statement) -> bool:
        if not isinstance(user, LOOPS) or not has_free_width(user) or self.is_scalar_code(user):
            return False
        reads_in_place = all(is_in_place(load) for load in loads_of(user) if load.payload is tile)
        return reads_in_place and all(map(writes_in_place, _writers(user, tile)))


def _writers(loop: ir.Primitive, tile: ir.Tile) -> list[ir.Primitive]:
    return [step for step in ir.steps_of(loop) if any(effect.buffer is tile for effect in ir.operands_of(step))]
