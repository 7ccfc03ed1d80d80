"""Run a plan as the operators do: on device memory, with workspaces that start as rubbish and no report of faults."""

import numpy as np

from ptokit.backends.cuda import staging
from ptokit.backends.cuda.device import Gpu


def run_on_gpu(plan, job):
    """Returns the address that the job's input had there."""
    with staging.queue_for(()) as queue:
        placed = [staging.uploaded(queue, [array])[0] if array.size else array for array in job[1:]]
        if not hasattr(job.goal, "k") and job.given.size == 1:
            placed[-1] = job.given
        plan.run(Gpu(queue), type(job)(job.goal, *placed))
        for result, output in zip((job.values, job.indices), placed, strict=False):
            if not isinstance(output, np.ndarray):
                staging.download(queue, result, output)
        return placed[2].address


class OnGpu:
    """A route for `check_route` whose plans run so, whatever device they are given."""

    def __init__(self, route):
        self.route, self.plan = route, None

    def fit(self, problem):
        self.plan = self.route.fit(problem)
        return self.plan and self

    def run(self, device, job):
        run_on_gpu(self.plan, job)
