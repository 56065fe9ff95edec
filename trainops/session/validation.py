"""Validation, in slices between which signals are served.

A step's record is held back until it has the results. A checkpoint taken meanwhile keeps that record in a
note, so a job that is stopped there loses neither the step nor its validation.
"""

import base64
import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array
from trainops.errors import InputError
from trainops.records import Block, Column, Field
from trainops.session.inference import Inference
from trainops.session.store import Store
from trainops.spec.model import Spec, Validation


class Validator:
    """`outputs` are the fields of training. `held` is the record whose validation is under way, if any."""

    def __init__(self, spec: Spec, validation: Validation, store: Store, outputs: list[Field]) -> None:
        on_other_data = replace(spec, feeds={**spec.feeds, **validation.feeds})
        self.inference = Inference(on_other_data, validation.outputs, store)
        self.fields = [replace(field, name=f"val_{field.name}") for field in self.inference.fields]
        for name in (field.name for field in self.fields if field.name in spec.outputs):
            raise InputError(f"{spec.outputs[name].place}: the name '{name}' is that of a validation result")
        self._store, self._by_name = store, {field.name: field for field in (*outputs, *self.fields)}
        self.held: dict[str, Array] | None = None
        self._slices: Iterator[bool] = iter(())

    def begin(self, record: dict[str, Array]) -> None:
        self.held, self._slices = record, self.inference.slices()

    def advance(self) -> Block:
        """Work for a moment. The block is empty until the record is complete."""
        if next(self._slices, False):
            return Block.empty()
        assert self.held is not None
        self.held |= {f"val_{name}": value.copy() for name, value in self.inference.results().items()}
        return self.release()

    def release(self) -> Block:
        """The held record, as far as it has got."""
        assert self.held is not None
        record, self.held, steps = self.held, None, np.array([self._store.step])
        columns = {
            name: Column(steps, [value] if self._by_name[name].varies else value[None])
            for name, value in record.items()
        }
        return Block(steps, columns)

    def note(self) -> str | None:
        if self.held is None:
            return None
        return json.dumps(
            {
                name: [x.dtype.name, x.shape, base64.b64encode(x.tobytes()).decode()]
                for name, x in self.held.items()
            }
        )

    def resume(self, note: str) -> None:
        """Begin again with the record in `note`, less any output that the spec has changed since."""
        record = {
            name: np.frombuffer(base64.b64decode(data), dtypes.named(dtype)).reshape(shape)
            for name, (dtype, shape, data) in json.loads(note).items()
        }
        self.begin(
            {name: x for name, x in record.items() if name in self._by_name and self._by_name[name].fits(x)}
        )
