"""The models that `record.py` recorded, unpacked for a test."""

import numpy as np

import trainops
from tests.interop.keras.models import ROWS


class Recording:
    """A model in `source`, with its results in `folder`."""

    def __init__(self, name, source, folder):
        self.model, self.after = source / name, source / f"after_{name}"
        self.spec, self.save, self.folder = folder / "spec.yaml", folder / "start.h5", folder
        with np.load(source / f"{name}.npz") as stored:
            self._arrays = dict(stored)

    def arrays(self, kind):
        return {key.partition("/")[2]: x for key, x in self._arrays.items() if key.startswith(f"{kind}/")}

    def imported(self, **options):
        return trainops.import_model(self.model, spec=self.spec, save=self.save, **options)

    def loaded(self, imported, **options):
        """The imported spec, with the data that Keras had."""
        feeds = dict(
            zip(imported.feeds, [*self.arrays("x").values(), *self.arrays("y").values()], strict=False)
        )
        return trainops.load_spec(
            self.spec, feeds=feeds, settings={"batch": {"feeds": list(feeds), "size": ROWS}}, **options
        )
