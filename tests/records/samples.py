"""Records with every kind of output, as a function of the step."""

import numpy as np

from trainops.records import Block, Column, Field, open_records

FORMATS = ["jsonl", "csv", "h5"]


def field(name, dtype="float32", shape=(), bound=None):
    return Field(name, np.dtype(dtype), shape, shape if bound is None else bound)


FIELDS = [
    field("loss"),
    field("pair", "int64", (2,)),
    field("hits", "uint8", (None,), (2,)),
    field("val_loss", "float64"),
]


def block(steps):
    steps = np.array(steps, np.int64)
    columns = {
        "loss": Column(steps, (steps / 4).astype(np.float32)),
        "pair": Column(steps, np.stack([steps, -steps], axis=1)),
        "hits": Column(steps, [np.full(step % 3, 7, np.uint8) for step in steps]),
    }
    if len(validated := steps[steps % 3 == 0]):
        columns["val_loss"] = Column(validated, validated / 2)
    return Block(steps, columns)


def write(path, *blocks, resume_after=None, fields=FIELDS):
    """Write each range of steps as a block, and return the file's bytes."""
    with open_records(path, fields, resume_after=resume_after) as writer:
        for steps in blocks:
            writer.write(block(steps))
    return path.read_bytes()


def write_columns(path, **columns):
    """Write arrays whose first axis is the steps from 1."""
    steps = np.arange(1, len(next(iter(columns.values()))) + 1)
    fields = [field(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
    with open_records(path, fields) as writer:
        writer.write(Block(steps, {name: Column(steps, values) for name, values in columns.items()}))
    return path


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())
