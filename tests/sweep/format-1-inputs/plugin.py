from flowbss import Node


class Scale(Node):
    """Multiplies by the sum of its weights."""

    weights: tuple[float, ...] = (1.0,)
    options: dict[str, int | None] | None = None

    def process(self, state, context, x):
        return x * sum(self.weights)
