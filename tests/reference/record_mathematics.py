"""Record TensorFlow's answers to the cases of mathematics.py, into recorded/.

From the repository's root: python -m tests.reference.record_mathematics
"""

from tests.reference.case import save
from tests.reference.mathematics import CASES
from tests.reference.record import run

if __name__ == "__main__":
    save("mathematics", {case.key: run(case) for case in CASES})
