"""Scoring a table that has only its header, as a filter in a pipe may be given."""

from dataclasses import replace

from trainops.base.dtypes import Array
from trainops.data.schema import NoRows
from trainops.data.tables import Tables
from trainops.session.inference import needed_by
from trainops.session.prediction.inputs import Inputs
from trainops.session.prediction.programs import Model, RowByRow
from trainops.session.store import Store
from trainops.spec.model import Spec


def results_of_no_rows(spec: Spec, store: Store, tables: Tables, empty: NoRows) -> dict[str, Array]:
    """Empty arrays of the outputs' types and shapes. An output such as a mean has no value to give."""
    needed = needed_by(spec, spec.outputs)
    if not any(encoding.is_unfitted for encoding in empty.schema.values()):
        tables = replace(tables, schema=tables.schema | empty.schema)
        model = Model(replace(spec, validation=None), needed, store, "numpy", 1)
        given = Inputs(spec, needed, empty.schema, {}, fixed=()).example(0)
        if given and (program := RowByRow.compiled(model, model.data_without(given.rows, tables), given)):
            return program.run(given)
    raise empty
