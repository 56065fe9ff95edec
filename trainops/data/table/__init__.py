"""Tables as people save them, in three stages.

`sniff` finds a text's dialect in a sample. `parse` turns blocks of rows into typed columns, and keeps them in
the cache. `encode` makes feeds of those by a schema, which it fits once. `read` opens files for the three,
and `memory` encodes rows that come from Python.
"""
