"""Python that runs when compiling: what may, what it reads from outside the kernel, and what it may change."""
