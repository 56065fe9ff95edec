"""The matrix product kernel, as parts that a binding puts together.

Each result is a chain of fused multiply-adds along k, in blocks of `DEPTH`. That order depends on k alone,
so neither the CPU, the threads, the operands' layout nor the other rows of a batch can change a bit of it.
"""
