"""Update rules, the Apply ops, accumulators and `Minimize`."""
