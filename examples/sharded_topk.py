"""The exact top-k of logits whose vocabulary is split across devices. Every device gets the whole answer."""

import numpy as np

import ptokit
import ptokit.lang as pto

CHUNK = 1024


def best_of(values: pto.Tensor, k: int, tokens_of):
    """The k best of a row and their tokens. The best so far stand ahead of each chunk, so they win its ties."""
    pool, pool_tokens = pto.full((1, k + CHUNK), 0, values.dtype), pto.full((1, k + CHUNK), 0, np.int32)
    held = 0
    for start in range(0, len(values), CHUNK):
        stop = min(start + CHUNK, len(values))
        chunk, size = pto.load(values[start:stop], CHUNK), held + stop - start
        pool.set_valid(1, size)
        pool_tokens.set_valid(1, size)
        pool[:, held:size] = chunk
        pool_tokens[:, held:size] = tokens_of(chunk, start, stop)
        best = ptokit.topk(pool, k)
        held = min(k, size)
        tokens = pool_tokens[best.indices[:, :held]]
        pool[:, :held] = best.values[:, :held]
        pool_tokens[:, :held] = tokens
    return pool[:, :held], pool_tokens[:, :held]


@pto.kernel
def sharded_topk_kernel(
    values: pto.Tensor,
    tokens: pto.Tensor,
    logits: pto.Tensor,
    offered_values: pto.Tensor,
    offered_tokens: pto.Tensor,
    signals: pto.Tensor,
    vocabulary: int,
    k: pto.Const[int],
):
    """Device d has the tokens from d × width on. Each offers its best to all, who read the offers in token order."""
    me, width = pto.device_id(), logits.shape[1]
    first = min(me * width, vocabulary)
    own, offer = min(width, vocabulary - first), min(k, width)
    rows = range(pto.core_id(), len(logits), pto.core_count())
    arrived = signals[pto.core_id(), 0:1]
    for row in rows:
        best, where = best_of(logits[row, :own], k, lambda chunk, start, _: pto.arange_like(chunk, first + start))
        place = slice(me * offer, me * offer + min(k, own))
        for peer in range(pto.device_count()):
            pto.store(offered_values[row, place].on(peer), best)
            pto.store(offered_tokens[row, place].on(peer), where)
    for peer in range(pto.device_count()):
        pto.comm.TNOTIFY(arrived.on(peer), 1, pto.NotifyOp.AtomicAdd)
    pto.comm.TWAIT(arrived, pto.device_count(), pto.WaitCmp.GE)
    offered = vocabulary // width * offer + min(k, vocabulary % width)
    for row in rows:
        numbers = offered_tokens[row]
        best, where = best_of(offered_values[row, :offered], k, lambda _, a, b: pto.load(numbers[a:b], CHUNK))  # noqa: B023
        pto.store(values[row], best)
        pto.store(tokens[row], where)


def arguments(logits, k, devices, cores=1):
    """The last devices have fewer tokens than the others if the vocabulary does not divide."""
    (rows, vocabulary), width = logits.shape, -(-logits.shape[1] // devices)
    if not 1 <= k <= vocabulary:
        raise ValueError(f"k must be from 1 to {vocabulary}, not {k}")
    padded = np.pad(logits, ((0, 0), (0, devices * width - vocabulary)))
    shards = np.stack(np.split(padded, devices, axis=1))
    results, offers = ([np.zeros((devices, rows, n), t) for t in (logits.dtype, np.int32)] for n in (k, devices * k))
    return *results, shards, *offers, np.zeros((devices, cores, 16), np.int32), vocabulary, k


def sharded_topk(logits, k, devices, cores=1, **launch):
    """Each device's copy of `ptokit.topk(logits, k)`."""
    given = arguments(logits, k, devices, cores)
    sharded_topk_kernel.run(*given, devices=devices, cores=cores, **launch)
    return given[:2]


if __name__ == "__main__":
    logits = np.random.default_rng(0).standard_normal((4, 10_000)).astype(np.float16)
    for backend, target in (("sim", "a5"), ("cpu", None)):
        _, tokens = sharded_topk(logits, 20, devices=4, cores=2, backend=backend, target=target)
        print(f"{backend}: tokens out of place {(tokens != ptokit.topk(logits, 20).indices).sum()}")
