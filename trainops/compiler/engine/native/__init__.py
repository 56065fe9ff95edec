"""The `native` engine: plans compiled through LLVM, and run many steps to a call."""
