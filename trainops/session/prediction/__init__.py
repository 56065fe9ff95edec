"""Scoring rows from memory, again and again, with what was compiled once."""
