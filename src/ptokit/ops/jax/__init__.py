"""The operators under JAX's transforms. These modules import JAX, and are imported when a call first meets a tracer."""
