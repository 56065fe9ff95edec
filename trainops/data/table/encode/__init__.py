"""The third stage: columns into feeds, by a schema."""
