"""The CPU time of diagrams of 200 nodes, and of a report on 64 components."""

import time

import numpy as np

import flowbss
from tests.visualization.helpers import build_graph, build_random_graph

NODE_COUNT = 200


def print_cpu_time(name, render):
    start_time = time.process_time()
    byte_count = len(render())
    print(f"{name:44} {time.process_time() - start_time:5.1f} s {byte_count / 1e6:5.1f} MB")


def main():
    gains = {f"g{i}": {"type": "Gain", "gain": 0.5} for i in range(NODE_COUNT)}
    graphs = {
        "a chain": build_graph(gains, " -> ".join(["source", *gains, "output"])),
        "in parallel": build_graph(
            {**gains, "m": {"type": "Merge"}}, *(f"source -> {g} -> m" for g in gains)
        ),
        "random edges to neighbours": build_random_graph(NODE_COUNT, 0),
        "random edges to anywhere": build_random_graph(NODE_COUNT, 0, max_distance=NODE_COUNT),
    }
    flowbss.load("unmix").render_diagram()  # Imports are not print_cpu_time.
    for name, graph in graphs.items():
        print_cpu_time(f"{NODE_COUNT} nodes, {name}", graph.render_diagram)
    rng = np.random.default_rng(0)
    x = rng.laplace(size=(16_000, 64)) @ rng.normal(size=(64, 64))
    print_cpu_time("The report of unmix, 64 channels", flowbss.run("unmix", x, sample_rate=128).render_html)


if __name__ == "__main__":
    main()
