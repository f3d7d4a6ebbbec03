"""Ends chunks where a node observes the graph, so that what it sees does not depend on the chunk size."""

from flowbss.engine.schedule import Schedule
from flowbss.node import Node


def create_clock(schedule: Schedule) -> Schedule | ObservedClock:
    nodes = schedule.plan.nodes
    names = [name for name in nodes if type(nodes[name]).observe_graph is not Node.observe_graph]
    return ObservedClock(schedule, names) if names else schedule


class ObservedClock:
    """Advances a schedule, and calls each named node's `observe_graph` at the multiples of its period."""

    def __init__(self, schedule: Schedule, names: list[str]) -> None:
        self.schedule, self._names = schedule, names
        self._final_clock = schedule.clock + (schedule.plan.samples or 0)
        self._source_queues = [
            queue
            for stage in schedule.stages
            for edge, queue in zip(stage.edges, stage.queues, strict=True)
            if not schedule.stage_by_node[edge.source.node].edges
        ]

    def advance_clock(self, count: int) -> None:
        """The sources produce the whole chunk at once, and their queues release it in parts."""
        schedule, nodes, clock = self.schedule, self.schedule.plan.nodes, self.schedule.clock
        schedule.advance_clock(count, [stage for stage in schedule.clocked_stages if not stage.edges])
        stages = [stage for stage in schedule.clocked_stages if stage.edges]
        while count:
            sample_count = max(self._final_clock, clock + 1)
            periods = {name: nodes[name].choose_observation_period(sample_count) for name in self._names}
            part_size = min(count, *[period - clock % period for period in periods.values()])
            count -= part_size
            clock = schedule.clock = clock + part_size
            later_counts = [(queue, min(count, queue.ready_count)) for queue in self._source_queues]
            for queue, later_count in later_counts:
                queue.ready_count -= later_count
            schedule.advance_clock(0, stages)
            for queue, later_count in later_counts:
                queue.ready_count += later_count
            for name, period in periods.items():
                if clock % period == 0:
                    with schedule.plan.attach_error_location(name):
                        nodes[name].observe_graph(
                            schedule.states[name], schedule.contexts[name], clock, period
                        )
