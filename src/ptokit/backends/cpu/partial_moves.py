"""Vector loads and stores of global memory that are strided, or cut short by the end of a row."""

from collections.abc import Callable

from ptokit.backends.cpu.writer import Function, Value, i64, pointer, size_of

_ADDRESS, _STRIDE, _COUNT = pointer("%address"), Value("i64", 1, "%stride"), Value("i64", 1, "%count")
_PARAMETERS = f"{_ADDRESS}, {_STRIDE}, {_COUNT}"


def load(code: Function, address: Value, stride: Value, count: Value, element: str, lanes: int) -> Value:
    empty = Value(element, lanes, "zeroinitializer")

    def definition() -> str:
        body = Function(code.module)

        def masked(mask: Value) -> Value:
            return body.call(f"llvm.masked.load.{empty.suffix}.p0", [_ADDRESS, mask, empty], element, lanes)

        _shortcuts(body, empty, lambda: body.load(_ADDRESS, element, lanes), masked)
        result = empty
        for lane in range(lanes):
            scalar = body.load(_lane_address(body, element, lane), element)
            result = body.let(element, lanes, f"insertelement {result}, {scalar}, i64 {lane}")
        return body.text(f"internal {empty.type} @load.{empty.suffix}({_PARAMETERS}) noinline", f"ret {result}")

    code.module.define(f"load.{empty.suffix}", definition)
    return code.call(f"load.{empty.suffix}", [address, stride, count], element, lanes)


def store(code: Function, address: Value, stride: Value, count: Value, value: Value) -> None:
    def definition() -> str:
        body, given = Function(code.module), value._replace(name="%value")

        def masked(mask: Value) -> None:
            body.call(f"llvm.masked.store.{value.suffix}.p0", [given, _ADDRESS, mask])

        _shortcuts(body, given, lambda: body.store(_ADDRESS, given), masked)
        for lane in reversed(range(value.lanes)):  # The last real lane overwrites what the spare ones left.
            body.store(_lane_address(body, value.element, lane), body.lane(given, lane))
        return body.text(f"internal void @store.{value.suffix}({_PARAMETERS}, {given}) noinline")

    code.module.define(f"store.{value.suffix}", definition)
    code.call(f"store.{value.suffix}", [address, stride, count, value])


def _shortcuts(
    body: Function, kind: Value, whole: Callable[[], Value | None], masked: Callable[[Value], Value | None]
) -> None:
    def finish(result: Value | None) -> None:
        body.do(f"ret {result or 'void'}")
        body.begin(body.label())

    with body.when(body.op("icmp eq", _STRIDE, 1)):
        with body.when(body.op("icmp eq", _COUNT, kind.lanes)):
            finish(whole())
        if body.machine.has_masked_moves(size_of(kind.element)):
            finish(masked(body.lanes_below(_COUNT, kind.lanes, f"i{8 * size_of(kind.element)}")))


def _lane_address(body: Function, element: str, lane: int) -> Value:
    """Spare lanes use the address of the last real one."""
    index = body.intrinsic("smin", i64(lane), body.op("sub", _COUNT, 1)) if lane else i64(0)
    return body.offset(_ADDRESS, element, body.op("mul", index, _STRIDE))
