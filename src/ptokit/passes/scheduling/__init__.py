"""Addresses and events for a chip's buffers and pipes. `schedule` runs them all."""
