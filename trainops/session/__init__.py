"""State and steps: restoring, batching, stepping and inferring, in one process or on several ranks."""
