"""Random specs, each with a plain NumPy program that says what it must give.

Values are small whole numbers, so that every dtype and every order of summing is exact.
"""

import random

import numpy as np

SIZES = (0, 1, 1, 2, 2, 3, 3, 5, 8, 9, 17, 33)
LIMIT = 7
MOST_ELEMENTS = 20_000


class RandomSpec:
    """`spec` is for trainops; `step()` gives the outputs of the next step by NumPy alone."""

    def __init__(self, seed, dtype="float32", length=14):
        self.random = random.Random(seed)
        self.variables = {f"w{i}": self._values(self._shape()) for i in range(3)}
        self.shapes = {name: value.shape for name, value in self.variables.items()}
        self.lines, self.steps, ops = {}, 0, {}
        declared = {
            name: {"init": value.astype(float), "shape": list(value.shape), "dtype": dtype}
            for name, value in self.variables.items()
        }
        makers = [getattr(self, name) for name in dir(self) if name.startswith("make_")]
        while len(ops) < length:
            name, x = f"t{len(ops)}", self._pick()
            if made := self.random.choice(makers)(x, self.shapes[x]):
                text, function, uses = made
                period = self.random.choice([None] * 6 + [2, 3])
                sample = function(*(np.zeros(self.shapes[use], int) for use in uses), self._scratch())
                if sample.size <= MOST_ELEMENTS and sample.ndim <= 5:
                    ops[name] = {"value": text, "when": f"step % {period} == 0" if period else None}
                    self.shapes[name], self.lines[name] = sample.shape, (function, uses, period, text)
        shown = [name for name in self.shapes if self.random.random() < 0.3]
        self.outputs = [*dict.fromkeys([*shown, *self.variables, f"t{length - 1}"])]
        self.spec = {"variables": declared, "ops": ops, "outputs": self.outputs}

    def _scratch(self):
        return {**self.variables, "step": 1}

    def step(self):
        self.steps += 1
        values = {**self.variables, "step": self.steps}
        for name, (function, uses, period, text) in self.lines.items():
            inputs = [values[use] for use in uses]
            present = [each is not None for each in inputs]
            runs = (any if text.startswith("Merge") else all)(present) and not self.steps % (period or 1)
            values[name] = np.asarray(function(*inputs, values)) if runs else None
        self.variables = {name: values[name] for name in self.variables}
        return {name: values[name] for name in self.outputs if values[name] is not None}

    def _shape(self):
        return tuple(
            self.random.choice(SIZES[self.random.random() > 0.1 :]) for _ in range(self.random.randint(0, 3))
        )

    def _values(self, shape, low=-3, high=3):
        return np.array([self.random.randint(low, high) for _ in range(int(np.prod(shape)))], int).reshape(
            shape
        )

    def _pick(self, fits=lambda shape: True):
        names = [name for name, shape in self.shapes.items() if fits(shape)]
        return self.random.choice(names[-4:] if self.random.random() < 0.5 else names) if names else None

    def _axis(self, shape):
        return self.random.randrange(len(shape))

    @staticmethod
    def _bounded(text, function, uses):
        return f"({text}) % {LIMIT} - 3", lambda *args: function(*args) % LIMIT - 3, uses

    def make_binary(self, x, shape):
        y = self._pick(
            lambda other: all(a == b or 1 in (a, b) for a, b in zip(shape[::-1], other[::-1], strict=False))
        )
        text, function = self.random.choice(
            [
                ("{} + {}", np.add),
                ("{} * {}", np.multiply),
                ("{} - Abs({})", lambda a, b: a - abs(b)),
                ("Maximum({}, {})", np.maximum),
                ("SelectV2({0} > 0, {0}, -{1})", lambda a, b: np.where(a > 0, a, -b)),
            ]
        )
        return self._bounded(text.format(x, y), lambda a, b, _: function(a, b), [x, y])

    def make_step(self, x, shape):
        return self._bounded(f"{x} + step", lambda a, values: a + values["step"], [x])

    def make_reduction(self, x, shape):
        axes, keep = (
            tuple(i for i in range(len(shape)) if self.random.random() < 0.5),
            self.random.random() < 0.5,
        )
        name, function = self.random.choice(
            [("Sum", np.sum), ("Max", np.max), ("Min", np.min)][: 1 if 0 in shape else 3]
        )
        text = f"{name}({x} * {x} - {x}, {list(axes)}, {str(keep).lower()})"
        return self._bounded(text, lambda a, _: function(a * a - a, axes, keepdims=keep), [x])

    def make_argmax(self, x, shape):
        if shape and 0 not in shape:
            axis = self._axis(shape)
            text = f"ArgMax({x}, {axis}) + 0 * Sum({x})"
            return self._bounded(text, lambda a, _: a.argmax(axis), [x])
        return None

    def make_transpose(self, x, shape):
        order = self.random.sample(range(len(shape)), len(shape))
        return f"Transpose({x}, {order})", lambda a, _: a.transpose(order), [x]

    def make_reshape(self, x, shape):
        cut = self.random.randint(0, len(shape))
        new = self.random.choice([list(shape[::-1]), [int(np.prod(shape[:cut])), int(np.prod(shape[cut:]))]])
        return f"Reshape({x}, {new})", lambda a, _: a.reshape(new), [x]

    def make_slice(self, x, shape):
        ends = [None, None, 1, 2, -1, -2]
        cuts = [slice(*self.random.choices(ends, k=2), self.random.choice([1, 1, 2, -1, -3])) for _ in shape]
        text = ", ".join(f"{cut.start}:{cut.stop}:{cut.step}".replace("None", "") for cut in cuts)
        return f"{x}[{text or '...'}]", lambda a, _: a[tuple(cuts)], [x]

    def make_tile(self, x, shape):
        counts = [self.random.randint(1, 2) for _ in shape]
        return f"Tile({x}, {counts})", lambda a, _: np.tile(a, counts), [x]

    def make_pad(self, x, shape):
        margins = [[self.random.randint(0, 2) for _ in "ab"] for _ in shape]
        return shape and (f"Pad({x}, {margins})", lambda a, _: np.pad(a, margins), [x])

    def make_concat(self, x, shape):
        if not shape:
            return None
        axis = self._axis(shape)
        y = self._pick(
            lambda other: (
                len(other) == len(shape) and all(other[i] == n or i == axis for i, n in enumerate(shape))
            )
        )
        return f"ConcatV2([{x}, {y}], {axis})", lambda a, b, _: np.concatenate([a, b], axis), [x, y]

    def _indices(self, limit, shape):
        """Indices that move with the step, so that they are not constants."""
        start = self._values(shape, 0, limit - 1)
        return f"({start.tolist()} + step) % {limit}", lambda values: (start + values["step"]) % limit

    def make_gather(self, x, shape):
        if not shape or not shape[axis := self._axis(shape)]:
            return None
        text, at = self._indices(shape[axis], self.random.choice([(), (1,), (5,), (19,), (2, 3)]))
        return f"GatherV2({x}, {text}, {axis})", lambda a, values: a.take(at(values), axis), [x]

    def make_segments(self, x, shape):
        if not shape or not shape[0]:
            return None
        text, at = self._indices(4, shape[:1])

        def summed(a, values):
            out = np.zeros((4, *shape[1:]), int)
            np.add.at(out, at(values), a)
            return out

        return self._bounded(f"UnsortedSegmentSum({x}, {text}, 4)", summed, [x])

    def make_data_dependent(self, x, shape):
        if not shape or not shape[0]:
            return None
        text, at = self._indices(shape[0], (7,))
        rows = f"{x}[Unique({text})]"
        picked = f"ConcatV2([{rows}, {x}[step % {shape[0]}:], {rows} * 2], 0)"

        def summed(a, values):
            return 3 * a[np.unique(at(values))].sum(0) + a[values["step"] % shape[0] :].sum(0)

        return self._bounded(f"Sum({picked}, 0)", summed, [x])

    def make_product(self, x, shape):
        y = shape and self._pick(lambda other: 0 < len(other) <= 2 and other[0] == shape[-1])
        if y:
            return self._bounded(f"{x} @ {y}", lambda a, b, _: a @ b, [x, y])
        text = f"BatchMatMulV2({x}, {x}, adj_x=true)"
        return len(shape) > 1 and self._bounded(text, lambda a, _: a.swapaxes(-1, -2) @ a, [x])

    def make_merge(self, x, shape):
        y = self._pick(lambda other: other == shape)
        return f"Merge([{x}, {y}])", lambda a, b, _: b if a is None else a, [x, y]

    def make_assignment(self, _x, _shape):
        w = self.random.choice(list(self.variables))
        y = self._pick(lambda other: other == self.shapes[w])
        text, function = (
            (f"{y}[::-1]", lambda a: a[::-1])
            if self.shapes[w] and self.random.random() < 0.5
            else (y, np.array)
        )

        def assign(a, values):
            values[w] = (values[w] - function(a)) % LIMIT - 3
            return values[w]

        return f"Assign({w}, ({w} - {text}) % {LIMIT} - 3)", assign, [y]

    def make_scatter(self, _x, _shape):
        w = self.random.choice(list(self.variables))
        shape = self.shapes[w]
        y = self._pick(lambda other: bool(other) and other[0] > 0 and other[1:] == shape[1:])
        if not (shape and shape[0] and y):
            return None
        text, at = self._indices(shape[0], self.shapes[y][:1])
        name, combine = self.random.choice([("Update", lambda old, new: new), ("Max", np.maximum)])

        def scatter(a, values):
            table = values[w].copy()
            for index, row in zip(at(values), a, strict=True):
                table[index] = combine(table[index], row)
            values[w] = table
            return table

        return f"Scatter{name}({w}, {text}, {y})", scatter, [y]
