"""A mixture of experts: choose each token's best experts, and then gather the tokens expert by expert."""

import numpy as np

import ptokit
import ptokit.lang as pto

ROWS, MOST_EXPERTS, CHUNK = 8, 256, 1024


@pto.kernel
def route_kernel(weights: pto.Tensor, experts: pto.Tensor, logits: pto.Tensor, k: pto.Const[int]):
    for row in range(pto.core_id() * ROWS, logits.shape[0], pto.core_count() * ROWS):
        stop = min(row + ROWS, logits.shape[0])
        t = pto.load(logits[row:stop], (ROWS, MOST_EXPERTS)).astype(np.float32)
        powers = pto.exp(t - t.max(axis=1))
        best = ptokit.topk(powers / powers.sum(axis=1), k)
        pto.store(weights[row:stop], best.values)
        pto.store(experts[row:stop], best.indices)


def chunks(view: pto.Tensor):
    for start in range(0, view.shape[0], CHUNK):
        yield start, pto.load(view[start : min(start + CHUNK, view.shape[0])], CHUNK)


@pto.kernel
def dispatch_kernel(
    out: pto.Tensor, starts: pto.Tensor, tokens: pto.Tensor, experts: pto.Tensor, width: pto.Const[int]
):
    """Each core takes whole experts. An expert's tokens start after those of all the experts before it."""
    choices = experts.reshape(-1)
    for expert in range(pto.core_id(), starts.shape[0], pto.core_count()):
        before = pto.full((1, 1), 0, np.int32)
        for _, chosen in chunks(choices):
            before += (chosen < expert).sum(axis=1)
        pto.store(starts[expert : expert + 1], before)
        slot = before[0, 0]
        for start, chosen in chunks(choices):
            mine = pto.arange_like(chosen, start)[chosen == expert]
            for at in range(mine.valid_cols):
                pto.store(out[slot + at], pto.load(tokens[mine[0, at] // experts.shape[1]], width))
            slot += mine.valid_cols


def route(logits, k, **launch):
    """The softmax weights of each token's k best experts, and their numbers."""
    weights, experts = np.empty((len(logits), k), np.float32), np.empty((len(logits), k), np.int32)
    route_kernel.run(weights, experts, logits, k, **launch)
    return weights, experts


def dispatch(tokens, experts, count, **launch):
    """A copy of each token for each of its experts, in the experts' order, and where each of `count` experts starts."""
    out, starts = np.empty((experts.size, tokens.shape[1]), tokens.dtype), np.empty(count, np.int32)
    dispatch_kernel.run(out, starts, tokens, experts, max(64, 1 << (tokens.shape[1] - 1).bit_length()), **launch)
    return out, starts


if __name__ == "__main__":
    random = np.random.default_rng(0)
    tokens, logits = random.normal(size=(100, 512)).astype(np.float16), random.standard_normal((100, 64), np.float32)
    best = np.argsort(-logits, kind="stable")[:, :4]
    exact = tokens[np.argsort(best, axis=None, kind="stable") // 4]
    for backend, target in (("sim", "a5"), ("cpu", None)):
        launch = {"backend": backend, "target": target, "cores": 2}
        gathered, _ = dispatch(tokens, route(logits, 4, **launch)[1], 64, **launch)
        print(f"{backend}: tokens out of place {(gathered != exact).any(axis=1).sum()}")
