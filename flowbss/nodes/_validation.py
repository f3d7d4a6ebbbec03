"""Checks of a source count, shared by the separators."""

from flowbss.errors import NodeError


def check_source_count(sources: int, channels: int, parameter: str) -> None:
    if sources > channels:
        raise NodeError(
            f"there are more sources ({sources}) than sensors ({channels}). "
            f"Ask for at most {channels}, or record with more sensors.",
            parameter=parameter,
        )


def check_rank(sources: int, rank: int, channels: int, parameter: str) -> None:
    if sources > rank:
        raise NodeError(
            f"there are more sources ({sources}) than independent sensors: the {channels} channels have "
            f"rank {rank}, as when some are constant, duplicated or average-referenced. "
            f"Ask for at most {rank}.",
            parameter=parameter,
        )
