"""A sweep of an array, with a node that the script defines."""

import numpy as np

import flowbss


class Offset(flowbss.Node):
    offset: float = 1.0

    def process(self, state, context, x):
        return x + max(value for value in (self.offset, 0.25))


graph = {"nodes": {"offset": {"type": "Offset"}}, "edges": ["input -> offset -> output"]}
x = np.arange(20.0).reshape(10, 2)
print(flowbss.run_sweep(graph, x, output="npy", plugins=[Offset], jobs=1, out="from-script").new_runs)
