import mmh3
import numpy as np
import pytest

from ptokit.kernels import hash_table

everywhere = pytest.mark.parametrize(
    "launch", [{"backend": "sim", "target": "a5", "cores": 2}, {"backend": "cpu", "cores": 3}], ids=["sim", "cpu"]
)


def murmur(key):
    return mmh3.hash(int(key).to_bytes(8, "little", signed=True), signed=False)


def insert_one_by_one(keys, slots):
    table = np.array([(hash_table.EMPTY, -1, 0)] * slots, hash_table.ENTRY)
    for number, key in enumerate(keys, 1):
        slot = murmur(key) % slots
        while table["key"][slot] != hash_table.EMPTY:
            slot = (slot + 1) % slots
        table[slot] = key, number, 0
    return table


def random_keys(count, seed=0):
    return np.random.default_rng(seed).integers(-(2**63) + 1, 2**63, count)


@everywhere
def test_hashes_are_murmur3(launch):
    keys = np.append([0, 1, -1, 2**63 - 1, -(2**63)], random_keys(1200))
    assert hash_table.hashes(keys, **launch).tolist() == [murmur(key) for key in keys]


@everywhere
def test_hits_and_misses(launch):
    keys = np.append([0, 1, 1 << 32], random_keys(1600))
    numbers = {key: number for number, key in enumerate(keys.tolist(), 1)}
    # Near misses share one word with a key, or with the empty marker.
    queries = np.concatenate([keys, keys[:400] ^ 1 << 40, keys[:400] ^ 4, [hash_table.EMPTY, hash_table.EMPTY + 1]])
    np.random.default_rng(1).shuffle(queries)
    found = hash_table.lookup(insert_one_by_one(keys, 2003), queries, **launch)
    assert found.tolist() == [numbers.get(key, -1) for key in queries.tolist()]


@everywhere
def test_probing_wraps_round(launch):
    *keys, absent = [key for key in range(400) if murmur(key) % 11 == 10][:6]
    table = insert_one_by_one(keys, 11)
    assert table["value"].tolist() == [2, 3, 4, 5, *[-1] * 6, 1]
    assert hash_table.lookup(table, [*keys, absent], **launch).tolist() == [1, 2, 3, 4, 5, -1]


@everywhere
@pytest.mark.parametrize("slots", [1, 9])
def test_a_miss_in_a_full_table_ends(launch, slots):
    queries = np.random.default_rng(0).integers(0, 3 * slots, 3500)
    found = hash_table.lookup(insert_one_by_one(range(slots), slots), queries, **launch)
    np.testing.assert_array_equal(found, np.where(queries < slots, queries + 1, -1))


def test_build_fills_the_slots_that_insertion_would():
    keys = random_keys(900)
    table = hash_table.build(keys, np.arange(900), 1000)
    np.testing.assert_array_equal(table["value"] == -1, insert_one_by_one(keys, 1000)["value"] == -1)
    np.testing.assert_array_equal(hash_table.lookup(table, keys), np.arange(900))


def test_any_shape_stride_and_byte_order():
    table = hash_table.build(np.arange(12), 10 * np.arange(12), 20)
    queries = np.arange(24, dtype=">i4").reshape(4, 6).T[::2]
    found = hash_table.lookup(np.repeat(table, 2).astype(table.dtype.newbyteorder(">"))[::2], queries)
    np.testing.assert_array_equal(found, np.where(queries < 12, 10 * queries, -1))
    assert hash_table.lookup(table, 3) == 30
    assert hash_table.lookup(table, []).shape == (0,)


@pytest.mark.parametrize(
    ("keys", "values", "slots", "message"),
    [
        ([5, 6, 5], [1, 2, 3], 8, "key 5 is given twice"),
        ([hash_table.EMPTY], [1], 8, "marks an empty slot"),
        ([1, 2], [1, 2], 1, "cannot hold"),
        ([1], [2**31], 8, "values must fit int32"),
        ([2**63], [1], 8, "keys must fit int64"),
        ([1.5], [1], 8, "must be integers"),
        ([], [], 0, "slots, not 0"),
    ],
)
def test_bad_input_names_the_cause(keys, values, slots, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hash_table.build(keys, values, slots)
