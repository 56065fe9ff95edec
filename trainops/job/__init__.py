"""A batch job around a session: its loop, records, saves and signals."""
