"""The step time of an imported graph beside TensorFlow's own, on the same random feeds.

    python -m benchmarks.imported lenet --target Adam --fetch Mean --feed x=128,32,32,1 --feed y=128:10

A feed is NODE=SHAPE, with `:N` for integers below N (2 by default). Floats are uniform in [0, 1), and
booleans are true. Each side runs in a process of its own, in turn. It needs tensorflow.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

import trainops
from benchmarks.harness import Trial, format_seconds, measure_in_turn, serve, timed

_CHECKED_STEPS = 3


def _prepare(options: argparse.Namespace, folder: Path) -> None:
    files = {"spec": folder / "spec.yaml", "save": folder / "start.h5"}
    imported = trainops.import_tf(options.prefix, targets=options.target, fetch=[options.fetch], **files)
    spec, rng = trainops.load_spec(files["spec"]), np.random.default_rng(0)
    names, feeds = {node: name for name, node in imported.feeds.items()}, {}
    for text in options.feed:
        node, _, sizes = text.partition("=")
        if node not in names:
            raise SystemExit(f"'{node}' is not one of the feeds: {', '.join(names)}")
        sizes, _, below = sizes.partition(":")
        shape, dtype = [int(size) for size in sizes.split(",") if size], spec.feeds[names[node]].dtype
        values = rng.integers(int(below or 2), size=shape) if dtype.kind in "iu" else rng.random(shape)
        feeds[node] = np.asarray(values, dtype)
    np.savez(folder / "feeds.npz", **feeds)
    (folder / "names.json").write_text(json.dumps(names))


def _trainops(options: argparse.Namespace, folder: Path) -> Trial:
    names = json.loads((folder / "names.json").read_text())
    feeds = {names[node]: values for node, values in np.load(folder / "feeds.npz").items()}
    spec = trainops.load_spec(folder / "spec.yaml", feeds=feeds)
    run = trainops.Run(spec, restore=folder / "start.h5", threads=options.threads)
    (output,) = spec.outputs
    first = [np.mean(record[output]) for record in run.step(_CHECKED_STEPS)]
    return Trial(first, timed(lambda: run.step(options.steps), options.steps))


def _tensorflow(options: argparse.Namespace, folder: Path) -> Trial:
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    session = tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=options.threads or 0))
    tf.train.import_meta_graph(f"{options.prefix}.meta").restore(session, options.prefix)
    feeds = {f"{node}:0": values for node, values in np.load(folder / "feeds.npz").items()}
    fetch = options.fetch if ":" in options.fetch else f"{options.fetch}:0"
    step = session.make_callable([fetch, *options.target], list(feeds))
    first = [np.mean(step(*feeds.values())[0]) for _ in range(_CHECKED_STEPS)]
    return Trial(first, timed(lambda: [step(*feeds.values()) for _ in range(options.steps)], options.steps))


_CONTENDERS = {"trainops": _trainops, "TensorFlow": _tensorflow}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prefix", type=os.path.abspath)
    parser.add_argument("--target", action="append", required=True, metavar="NODE")
    parser.add_argument("--fetch", required=True, metavar="NODE", help="shown for both sides, to compare")
    parser.add_argument("--feed", action="append", default=[], metavar="NODE=SHAPE[:N]")
    parser.add_argument("--steps", type=int, default=40, help="in each round")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        contender, folder = options.worker
        serve(lambda: _CONTENDERS[contender](options, Path(folder)))
        return
    with tempfile.TemporaryDirectory() as folder:
        _prepare(options, Path(folder))
        command = ["-m", "benchmarks.imported", *sys.argv[1:], "--worker"]
        workers = measure_in_turn({name: [*command, name, folder] for name in _CONTENDERS}, options.rounds)
    print(f"| | median step | fastest | peak memory | {options.fetch} in the first steps |\n{'|---' * 5}|")
    for name, worker in workers.items():
        times, memory = (worker.median, min(worker.seconds)), f"{worker.peak_bytes >> 20} MiB"
        values = ", ".join(f"{value:.6g}" for value in worker.result)
        print(f"| {name} | {' | '.join(map(format_seconds, times))} | {memory} | {values} |")


if __name__ == "__main__":
    main()
