"""Small graphs for tests."""

import numpy as np

import flowbss


def build_chain(**nodes):
    """input -> each node in turn -> output."""
    return {"nodes": nodes, "edges": [" -> ".join(["input", *nodes, "output"])]}


def run_node(x, kind, **parameters):
    return flowbss.run(build_chain(node={"type": kind, **parameters}), x).output


def generate_noise(seed, shape, is_complex=False):
    """Uniform in (-1, 1), with an imaginary part if asked."""
    real, imaginary = np.random.default_rng(seed).uniform(-1, 1, (2, *shape))
    return real + 1j * imaginary if is_complex else real
