"""Stand-ins for what the GPU benchmark calls. The signatures are FlashInfer 0.7.8's and cuda-cccl 1.2.1's."""

import contextlib
import os
import sys
from types import SimpleNamespace


def pretend_graphs(torch, mock, monkeypatch):
    """A graph holds only ptokit's launches. The device "cuda" is the CPU."""

    class CUDAGraph:
        def replay(self):
            for work in self.captured:
                work()

    @contextlib.contextmanager
    def graph(cuda_graph):
        mock.captured = cuda_graph.captured = []
        try:
            yield
        finally:
            mock.captured = None

    stand_ins = {"CUDAGraph": CUDAGraph, "graph": graph, "is_available": lambda: True, "current_stream": object}
    stand_ins |= {"set_device": lambda device: None, "synchronize": lambda: None, "get_device_name": lambda: "A mock"}
    for name, value in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, value)
    move = torch.Tensor.to
    monkeypatch.setattr(torch.Tensor, "to", lambda x, where: x if where == "cuda" else move(x, where))


def pretend_rivals(monkeypatch):
    def top_k(input, k, sorted=False, deterministic=False, tie_break=0, dsa_graph_safe=False):
        assert sorted != (os.environ.get("FLASHINFER_TOPK_ALGO") == "cub")
        return input.topk(k, sorted=sorted)

    def can_use_cub_topk(algo, input_tensor, tie_break, deterministic, sorted_output=False):
        return True

    def make_segmented_sort(*, order, **types):
        def sort(*, temp_storage, num_items, num_segments, stream=None, **arrays):
            sides = [f"d_{side}_{what}" for side in ("in", "out") for what in ("keys", "values")]
            assert set(arrays) == set(types) == {*sides, "start_offsets_in", "end_offsets_in"}
            for start, end in zip(arrays["start_offsets_in"].tolist(), arrays["end_offsets_in"].tolist(), strict=True):
                arrays["d_out_keys"][start:end] = arrays["d_in_keys"][start:end].sort(descending=order).values
            return 1

        return sort

    flashinfer = SimpleNamespace(top_k=top_k, can_use_cub_topk=can_use_cub_topk)
    orders = SimpleNamespace(ASCENDING=False, DESCENDING=True)
    compute = SimpleNamespace(make_segmented_sort=make_segmented_sort, SortOrder=orders)
    for name, module in {"flashinfer": flashinfer, "flashinfer.topk": flashinfer, "cuda.compute": compute}.items():
        monkeypatch.setitem(sys.modules, name, module)
