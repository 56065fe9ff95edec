"""Record which cases of oddities.py TensorFlow computes, and its answers, into recorded/.

From the repository's root: python -m tests.reference.record_oddities
"""

import contextlib
import multiprocessing
import signal

from tests.reference.case import save
from tests.reference.oddities import EXAMPLES, variations
from tests.reference.record import run
from tests.reference.session import tf

_LARGEST_ANSWER = 1000


def answer(cases, pipe):
    for case in cases:
        signal.alarm(10)
        results = None
        with contextlib.suppress(Exception):
            results = run(case)
        pipe.send(results if results and max(x.size for x in results) <= _LARGEST_ANSWER else None)


def answers(cases):
    """Some arguments crash or hang TensorFlow, so it runs in a process that is started anew after each."""
    found = []
    while len(found) < len(cases):
        receiver, sender = multiprocessing.Pipe(duplex=False)
        multiprocessing.get_context("fork").Process(target=answer, args=(cases[len(found) :], sender)).start()
        sender.close()
        try:
            while len(found) < len(cases):
                found.append(receiver.recv())
        except EOFError:
            found.append(None)
    return {case.key: results for case, results in zip(cases, found, strict=True) if results}


if __name__ == "__main__":
    examples = [case for case in EXAMPLES.values() if hasattr(tf.raw_ops, case.op)]
    save("oddities", answers([case for example in examples for case in variations(example).values()]))
