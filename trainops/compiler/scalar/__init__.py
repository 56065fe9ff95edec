"""The scalar IR: what happens to one element. Every engine prints these formulas its own way."""
