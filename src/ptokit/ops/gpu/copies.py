"""A job on host arrays, done on a copy of them on the GPU."""

from __future__ import annotations

import numpy as np

from ptokit.backends.cuda import staging
from ptokit.backends.cuda.device import Gpu
from ptokit.backends.device import CPU
from ptokit.backends.threads import get_num_threads
from ptokit.dtypes import Array
from ptokit.ops.gpu.operators import launch_job
from ptokit.selection.layouts import Layout
from ptokit.selection.plans import Best, Job
from ptokit.selection.targets.cpu.masks import packed_jobs


def run_on_copy(job: Job, valid: Array | None, missing_last: bool) -> None:
    """As `calls.run`, but on a GPU. The valid elements of a row are packed on the host, where its mask is."""
    whole = valid is None or not job.values.size
    for packed in [job] if whole else packed_jobs(CPU, job, Layout(valid), missing_last, get_num_threads()):
        _there_and_back(packed)


def _there_and_back(job: Job) -> None:
    with staging.queue_for(()) as queue:
        if not job.values.size:
            return
        device, results = Gpu(queue), (job.values, job.indices)
        outputs = [device.allocate(result.shape, result.dtype) for result in results]
        (x,) = staging.uploaded(queue, [np.ascontiguousarray(job.x)])
        is_scalar = job.given.size <= (0 if isinstance(job.goal, Best) else 1)
        given = job.given if is_scalar else staging.uploaded(queue, [job.given])[0]
        launch_job(device, queue.device.processors, job.goal, outputs[0], outputs[1], x, given)
        for result, output in zip(results, outputs, strict=True):
            dense = result if result.flags.c_contiguous else np.empty(result.shape, result.dtype)
            staging.download(queue, dense, output)
            if dense is not result:
                result[...] = dense
