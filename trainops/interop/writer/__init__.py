"""What every importer shares: expressions as text, identifiers, and writing a spec with its checkpoint."""
