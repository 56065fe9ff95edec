"""The graphs that `record.py` recorded, unpacked for a test."""

import json
import zipfile
from pathlib import Path

import numpy as np

import trainops

RECORDED = Path(__file__).parent / "recorded"


class Recording:
    def __init__(self, name, folder):
        self.folder = folder
        with zipfile.ZipFile(RECORDED / f"{name}.zip") as archive:
            archive.extractall(folder)
        self.case = json.loads((folder / "case.json").read_text())
        self.prefix, self.spec, self.save = folder / "model", folder / "spec.yaml", folder / "start.h5"

    def arrays(self, kind):
        with np.load(self.folder / "arrays.npz") as stored:
            return {key.partition("/")[2]: stored[key] for key in stored if key.startswith(f"{kind}/")}

    def imported(self, **changes):
        arguments = {name: self.case[name] for name in ("targets", "fetch")}
        arguments |= {"cut": list(self.arrays("cut")), "spec": self.spec, "save": self.save}
        return trainops.import_tf(self.prefix, **arguments | changes)

    def loaded(self, imported):
        """The imported spec, with the data that TensorFlow had."""
        names = {theirs.removesuffix(":0"): ours for ours, theirs in imported.feeds.items()}
        feeds = self.arrays("batched") | self.arrays("fixed") | self.arrays("cut")
        batch = {"feeds": [names[x] for x in self.arrays("batched")], "size": self.case["rows"]}
        return trainops.load_spec(
            self.spec,
            feeds={names[name]: value for name, value in feeds.items()},
            settings={"batch": batch} if batch["feeds"] else {},
        )
