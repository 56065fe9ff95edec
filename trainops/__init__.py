"""Run training steps from a YAML spec and an HDF5 checkpoint.

The names below are the whole public interface; submodules other than `raw_ops` may change.
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from trainops import raw_ops
    from trainops.errors import InputError, NonFiniteError, RunError, TrainopsError
    from trainops.help import describe_ops, spec_schema
    from trainops.help.examples import copy_example, list_examples
    from trainops.interop.exporting import export_model
    from trainops.interop.importing import import_model
    from trainops.interop.tensorflow import import_tf
    from trainops.job.training import train
    from trainops.records import plot_records
    from trainops.session.evaluation import evaluate
    from trainops.session.learn import infer, run_feeds, run_n
    from trainops.session.prediction.predictor import Predictor
    from trainops.session.queries import check
    from trainops.session.run import Run
    from trainops.spec import Spec, load_spec
    from trainops.toolbox import average_checkpoints, convert_checkpoint, diff_checkpoints, inspect_checkpoint

# Each is imported when it is first used, so that `trainops --help` loads no NumPy.
_HOMES = {
    "errors": "InputError NonFiniteError RunError TrainopsError",
    "help.examples": "copy_example list_examples",
    "session.learn": "infer run_feeds run_n",
    "records": "plot_records",
    "help": "describe_ops spec_schema",
    "job.training": "train",
    "session.evaluation": "evaluate",
    "session.prediction.predictor": "Predictor",
    "session.queries": "check",
    "session.run": "Run",
    "spec": "Spec load_spec",
    "interop.exporting": "export_model",
    "interop.importing": "import_model",
    "interop.tensorflow": "import_tf",
    "toolbox": "average_checkpoints convert_checkpoint diff_checkpoints inspect_checkpoint",
}

__all__ = [
    "InputError",
    "NonFiniteError",
    "Predictor",
    "Run",
    "RunError",
    "Spec",
    "TrainopsError",
    "average_checkpoints",
    "check",
    "convert_checkpoint",
    "copy_example",
    "describe_ops",
    "diff_checkpoints",
    "evaluate",
    "export_model",
    "import_model",
    "import_tf",
    "infer",
    "inspect_checkpoint",
    "list_examples",
    "load_spec",
    "plot_records",
    "raw_ops",
    "run_feeds",
    "run_n",
    "spec_schema",
    "train",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "raw_ops":
            return importlib.import_module("trainops.raw_ops")
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(importlib.import_module(f"trainops.{module}"), name)
        raise AttributeError(f"module 'trainops' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
