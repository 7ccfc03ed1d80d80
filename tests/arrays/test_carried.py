"""Units, and whatever else an array has beside its numbers, are kept or refused by name."""

import collections
import datetime

import numpy as np
import pytest

import ptokit
import ptokit.lang as pto
import ptokit.numpy as pnp

library = pytest.importorskip
X = np.float32([3, 1, 2])
CALLS = {
    "topk": lambda x: ptokit.topk(x, 1).values,
    "median": lambda x: ptokit.median(x).values,
    "numpy median": pnp.median,
    "quantile": lambda x: pnp.quantile(x, 0.5),
    "partition": lambda x: pnp.partition(x, 1),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


class Priced(np.ndarray):
    def __array_finalize__(self, source):
        self.currency = getattr(source, "currency", None)


class Forgetful(np.ndarray):
    """Its attributes are not handed on to new arrays."""


def with_attribute(kind, name, value, x=X):
    array = x.view(kind)
    setattr(array, name, value)
    return array


def duck(**members):
    return type("Duck", (), {"__array__": lambda self, dtype=None, copy=None: X, "shape": X.shape, **members})()


def metres(x=X):
    return x * library("astropy.units").m


@pto.kernel
def copy_first(out: pto.Tensor, x: pto.Tensor):
    out[0] = x[0]


@each_call
def test_the_attributes_of_a_subclass_are_kept(call):
    result = call(with_attribute(Priced, "currency", "EUR"))
    assert result.currency == "EUR"
    np.testing.assert_array_equal(np.asarray(result), call(X), strict=True)


TABLES = {}
WITH_METRES = {
    "quantity": metres,
    "column": lambda: library("astropy.table").Column(X, unit="m"),
    "in a table": lambda: TABLES.setdefault("kept alive", library("astropy.table").Table({"x": metres()}))["x"],
    "masked column": lambda: library("astropy.table").MaskedColumn([*X, np.float32(9)], unit="m", mask=[0, 0, 0, 1]),
    "masked quantity": lambda: library("astropy.utils.masked").Masked(metres(np.float32([*X, 9])), [0, 0, 0, 1]),
    "in numpy.ma": lambda: np.ma.array(metres(np.float32([*X, 9])), mask=[0, 0, 0, 1]),
}


@each_call
@pytest.mark.parametrize("make", WITH_METRES.values(), ids=WITH_METRES)
def test_astropys_units_are_kept(make, call):
    result = call(make())
    assert result.unit == "m"
    np.testing.assert_array_equal(np.ravel(np.asarray(result))[:3], np.ravel(call(X)))


def test_indices_have_no_unit():
    assert type(ptokit.topk(metres(), 1).indices) is type(pnp.argpartition(metres(), 1)) is np.ndarray


def test_an_array_with_its_own_rules_is_refused_by_the_operators_and_left_to_them_by_numpys():
    length = library("pint").Quantity(X, "m")
    for x in (length, library("xarray").DataArray(length)):
        with pytest.raises(TypeError, match="the unit 'meter'"):
            ptokit.topk(x, 1)
    assert pnp.median(length) == length[2]


def dates(zone):
    return [datetime.datetime(2020, 1, day, tzinfo=zone) for day in (3, 1, 2)]


@pytest.mark.parametrize("n", [5, 5000])
def test_a_result_with_no_axes_is_a_scalar_however_long_the_column(n):
    x = np.ma.array(np.arange(n, dtype=np.float32), mask=np.arange(n) == 0)
    assert [type(result) for result in ptokit.median(x)] == [np.float32, np.int64]
    assert type(ptokit.quantile(x, 0.5)) is type(pnp.median(x)) is np.float32


def test_a_decimal_column_is_told_what_to_do():
    with pytest.raises(TypeError, match="convert decimals"):
        ptokit.median(library("pyarrow").array([1, 2], library("pyarrow").decimal128(5, 2)))


def ordered():
    return library("pandas").Categorical([10, 20, 30], categories=[30, 20, 10], ordered=True)


REFUSED = {
    "the attribute 'origin'": lambda: with_attribute(Forgetful, "origin", 1970),
    "the attribute 'currency'": lambda: with_attribute(Priced, "currency", np.array(["EUR", "GBP", "CHF"])),
    "the unit 'K'": lambda: duck(units="K"),
    "the unit 's'": lambda: duck(unit="s", __dlpack__=X.__dlpack__, __dlpack_device__=X.__dlpack_device__),
    "x carries a mask|a carries a mask": lambda: duck(mask=X > 2),
    "item .* a mask": lambda: ([[1.0, 2.0]], [np.ma.array([1.0, 9], mask=[0, 1])]),
    "item .* mask": lambda: collections.deque([1.0, np.ma.masked]),
    "item .* nulls": lambda: [library("pyarrow").array([1, None])],
    "item .* the unit 'm'": lambda: [metres()],
    "order of its categories": lambda: library("pandas").Series(ordered()),
    "order of its categories,": lambda: library("pyarrow").array(ordered()),
    "order of its categories, which": lambda: library("xarray").DataArray(library("pandas").Series(ordered())),
    "column 'size' .* categories": lambda: library("pandas").DataFrame({"x": X, "size": ordered()}),
    "its categories": lambda: library("polars").Series(["a"], dtype=library("polars").Enum(["b", "a"])),
    "time zone Asia/Tokyo": lambda: library("pandas").Series(dates(datetime.UTC)).dt.tz_convert("Asia/Tokyo"),
    "zone Asia/Tokyo,": lambda: library("polars").Series(dates(datetime.UTC)).dt.convert_time_zone("Asia/Tokyo"),
    "period": lambda: library("pandas").period_range("2020", periods=3, freq="M"),
    "extension type arrow.bool8": lambda: library("pyarrow").array([1, 2], library("pyarrow").bool8()),
    "Int128": lambda: library("polars").Series([1, 2], dtype=library("polars").Int128),
    "float64 would round": lambda: library("pandas").DataFrame({"id": [2**53 + 1, 0], "x": [0.5, 1]}),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_would_be_lost_is_named(words):
    for call in CALLS.values():
        with pytest.raises(TypeError, match=words):
            call(REFUSED[words]())


CARRIERS = {
    "mask": lambda x: np.ma.array(x, mask=np.arange(x.size).reshape(x.shape) == 0),
    "currency": lambda x: with_attribute(Priced, "currency", "EUR", x),
    "unit": lambda x: library("astropy.units").Quantity(x, "m", dtype=None),
}
OTHER_ARGUMENTS = {
    "q": lambda carrying: pnp.quantile(X, carrying(np.array([0.5]))),
    "q for NumPy": lambda carrying: pnp.quantile(X.astype(np.longdouble), carrying(np.array([0.5]))),
    "lengths": lambda carrying: ptokit.topk(X[None], 1, lengths=carrying(np.array([2]))),
    "weights": lambda carrying: pnp.quantile(X, 0.5, method="inverted_cdf", weights=carrying(X)),
    "kth": lambda carrying: pnp.partition(X, carrying(np.array([1]))),
    "out": lambda carrying: pnp.median(X[None], 1, out=carrying(np.zeros(1))),
    "read by a kernel": lambda carrying: copy_first.run(X.copy(), carrying(X)),
    "written by a kernel": lambda carrying: copy_first.run(carrying(X.copy()), X),
}


@pytest.mark.parametrize("words", CARRIERS)
@pytest.mark.parametrize("call", OTHER_ARGUMENTS.values(), ids=OTHER_ARGUMENTS)
def test_no_other_argument_may_carry_anything(call, words):
    with pytest.raises(TypeError, match=words):
        call(CARRIERS[words])


def test_a_plain_out_cannot_keep_an_attribute():
    with pytest.raises(TypeError, match="currency"):
        pnp.median(with_attribute(Priced, "currency", "EUR"), out=np.empty(()))


LABELLED = {
    "subclass": lambda: X.view(Forgetful),
    "series": lambda: library("pandas").Series(X, ["unit", "mask", "data"]),
    "categories": lambda: library("pandas").Series(X, dtype="category"),
    "sparse": lambda: library("pandas").arrays.SparseArray(X, fill_value=np.float32(1)),
    "xarray": lambda: library("xarray").DataArray(X, name="height"),
    "column": lambda: library("astropy.table").Column(X, name="height"),
}


@pytest.mark.parametrize("make", LABELLED.values(), ids=LABELLED)
def test_labels_take_no_part(make):
    values, indices = ptokit.topk(make(), 2)
    assert (type(values), values.dtype, values.tolist(), indices.tolist()) == (np.ndarray, X.dtype, [3, 2], [0, 2])


def test_where_dlpack_declines_numpys_view_is_read_but_never_written():
    def decline(self, **_):
        raise BufferError("not this one")

    for members in ({"__dlpack_device__": X.__dlpack_device__}, {"__dlpack_device__": decline}):
        x, out = duck(__dlpack__=decline, **members), np.zeros(1, np.float32)
        copy_first.run(out, x)
        assert ptokit.topk(x, 1).values == out == 3 and pnp.median(x) == 2
        with pytest.raises(ValueError, match="read-only"):
            copy_first.run(x, out)


@pytest.mark.slow
def test_a_kernel_under_a_jax_transform_is_refused_with_a_way_that_works():
    jax = library("jax")
    for transform in (jax.jit, jax.vmap, jax.grad):
        with pytest.raises(TypeError, match=r"traced by jax\.jit.*pure_callback"):
            transform(lambda x: copy_first.run(X.copy(), x))(jax.numpy.ones((2, 3)))
    through_callback = jax.jit(lambda x: jax.pure_callback(pnp.median, jax.ShapeDtypeStruct((), x.dtype), x))
    assert through_callback(X) == 2
