"""Checking derivatives against central differences in float64."""

import numpy as np

from tests.ops.support import Writer
from tests.reference.case import F64, Draws

draw = Draws(5)
H = 1e-6
DIRECTIONS = 3


class Probe(Writer):
    """Step 1 is at the case's point. Each later pair of steps lies to both sides, in a random direction."""

    def __init__(self):
        super().__init__()
        self.directions = {}

    def tensor(self, array):
        if array.dtype != F64:
            return self.hold(array)
        directions = draw(DIRECTIONS, *array.shape, low=-1, high=1)
        points = [array, *(array + side * H * each for each in directions for side in (1, -1))]
        name = f"x{len(self.ops)}"
        self.ops[name] = f"{self.hold(np.stack(points))}[step - 1]"
        self.directions[name] = directions
        return name

    def mixed(self, terms):
        """A scalar that depends on every element of `terms`, which maps expressions to shapes."""
        return self.define(" + ".join(f"Sum({x} * {self.hold(draw(*shape))})" for x, shape in terms.items()))

    def differentiate(self, y, inputs, what):
        """The gradients of y with their shapes, and a function that checks them in a run's records."""
        gradients = {x: self.define(f"Gradient({y}, {x})") for x in inputs}
        value, fetched = self.fetch(y), {x: self.fetch(g) for x, g in gradients.items()}

        def check(records):
            for i in range(DIRECTIONS):
                measured = (records[2 * i + 1][value] - records[2 * i + 2][value]) / (2 * H)
                terms = [records[0][fetched[x]] * self.directions[x][i] for x in inputs]
                scale = 1 + sum(np.abs(each).sum() for each in terms)
                assert abs(sum(map(np.sum, terms)) - measured) < 1e-7 * scale, what

        shapes = {g: self.directions[x].shape[1:] for x, g in gradients.items()}
        return shapes, check

    def two_orders(self, y, inputs, what):
        gradients, first = self.differentiate(y, inputs, what)
        return [first, self.differentiate(self.mixed(gradients), inputs, f"second order: {what}")[1]]

    def verify(self, checks, engine):
        records = self.run(engine, 1 + 2 * DIRECTIONS)
        for check in checks:
            check(records)
