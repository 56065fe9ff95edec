"""Writing a spec's outputs as an ONNX model.

A graph is traced for one set of lengths, and a model must take any. So the spec is traced at several
(`probing`), and `translation` reads the traces side by side (`twins`). What they share is written as it
stands, and a number that differs among them is written as a formula of the inputs' lengths (`lengths`).
"""
