from pathlib import Path

import trainops


def by_arrow(patch, block_bytes):
    patch("trainops.data.table.parse.text.SMALL_BYTES", 0)
    patch("trainops.data.table.parse.text.BLOCK_BYTES", block_bytes)


def write(name, text):
    """` / ` separates lines."""
    Path(name).write_text(text.replace(" / ", "\n") + "\n")
    return name


def spec_of(feeds, file="t.csv", **more):
    """Its outputs are its feeds, unless it is given others."""
    batch = {"file": file, "feeds": list(feeds), "size": 4}
    return {"dtype": "float64", "feeds": feeds, "batch": batch, "outputs": list(feeds), **more}


def trained(spec, save="m.h5", **arguments):
    with trainops.Run(trainops.load_spec(spec), engine="numpy", **arguments) as run:
        run.step(1)
        run.save(save)
    return save


def results(model, **arguments):
    model = trainops.load_spec(model) if isinstance(model, dict) else model
    values = trainops.evaluate(model, engine="numpy", **arguments).values
    return {name: value.tolist() for name, value in values.items()}
