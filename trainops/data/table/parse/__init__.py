"""The second stage: blocks of rows, into typed columns in the cache."""
