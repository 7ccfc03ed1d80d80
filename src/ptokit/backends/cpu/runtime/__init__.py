"""The launcher and its thread pool. They are native code, so that a launch costs about a microsecond.

A process that finds their code in the cache imports only `layout`.
"""
