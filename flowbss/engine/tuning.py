"""Changing parameters between chunks: the node gets a new initial state, and its learned entries back."""

from flowbss.engine.checkpoint.entries import StateMismatchError, find_variable_entries, load_entries
from flowbss.engine.plan import describe_outputs, instantiate_algorithm
from flowbss.engine.schedule import Schedule
from flowbss.errors import InputError
from flowbss.graph.fingerprint import Difference, compare_fingerprints, compute_fingerprint
from flowbss.graph.model import Graph
from flowbss.node import Node
from flowbss.state import State


def apply_parameters(schedule: Schedule, graph: Graph) -> None:
    """Apply every difference of `graph` from the running one or, if one is not tunable, none."""
    plan, nodes = schedule.plan, {}
    for setting in "samples", "seed", "sample_rate":
        if getattr(graph, setting) != getattr(plan.graph, setting):
            raise InputError(f"'{setting}' can't change during a run.")
    old, new = (compute_fingerprint(version, encode_path=str) for version in (plan.graph, graph))
    for difference in compare_fingerprints(old, new, graph):
        if not (name := difference.node) or not is_tunable(difference, graph):
            tunable = [
                f"{name}.{key}" for name, node in graph.nodes.items() for key in node.tunable_parameters
            ]
            raise InputError(
                f"that can't change during a run: {difference.message}. "
                f"The tunable parameters are: {', '.join(tunable) or 'none'}."
            )
        nodes[name] = instantiate_algorithm(graph.nodes[name])
    states = {name: _rebuild_state(schedule, name, node) for name, node in nodes.items()}
    plan.graph = schedule.graph = graph
    for name, node in nodes.items():
        old_node, plan.nodes[name] = plan.nodes[name], node
        if type(node) is not type(old_node):
            schedule.replace_stage(name)
        schedule.states[name] = states[name]
        schedule.stage_by_node[name].rebind_nodes()


def is_tunable(difference: Difference, graph: Graph) -> bool:
    return (
        difference.node is not None
        and difference.parameter in graph.nodes[difference.node].tunable_parameters
    )


def _rebuild_state(schedule: Schedule, name: str, node: Node) -> State:
    old_node, context, is_compiled = (
        schedule.plan.nodes[name],
        schedule.contexts[name],
        schedule.is_compiled(name),
    )

    def describe_structure(node: Node) -> object:
        formats = [
            (s.channels, s.dtype, s.relative_rate, s.mixing_model and s.mixing_model.mixing.tobytes())
            for s in describe_outputs(node, context).values()
        ]
        return node.latency(context), formats

    try:
        with schedule.plan.attach_error_location(name):
            if describe_structure(node) != describe_structure(old_node):
                raise StateMismatchError("that value gives another latency or output format")
        if type(node) is not type(old_node) or node.choose_step(context) is not old_node.choose_step(context):
            state = schedule.recreate_initial_state(name, node)
            if not node.inherit_state(state, schedule.states[name]):
                raise StateMismatchError(
                    "that value selects another algorithm, which would start from nothing"
                )
            return state
        entries = schedule.states[name].export_entries(is_compiled)
        variable_keys = find_variable_entries(
            entries, schedule.recreate_initial_state(name, old_node), is_compiled
        )
        return load_entries(schedule.recreate_initial_state(name, node), entries, variable_keys, is_compiled)
    except StateMismatchError as error:
        raise InputError(f"'{name}' can't change like this during a run: {error}. Start a new one.") from None
