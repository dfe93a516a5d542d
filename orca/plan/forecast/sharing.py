"""Delays the pipelines that share a host or a pool of workers with more work than it has slots for."""

from __future__ import annotations

from collections.abc import Mapping

from orca.plan.forecast.estimate import Estimate
from orca.plan.forecast.pace import capacity
from orca.policy.budget import is_paid
from orca.state import World


def share(world: World, found: Mapping[str, Estimate], now: float) -> None:
    pools: dict[str | None, list[Estimate]] = {}
    for estimate in found.values():
        if not is_paid(estimate.pipeline) and not estimate.never:
            pools.setdefault(estimate.pipeline.pool, []).append(estimate)
    earliest: dict[str, float] = {}
    for pool, sharers in pools.items():
        earliest |= _earliest(sharers, capacity(world, pool), now)
    delays: dict[str, float] = {}
    for name, estimate in found.items():
        played = max(flow.finishes for _, _, flow in estimate.parts)
        for other in estimate.follows:
            if delays.get(other):
                moved = min(played + delays[other], found[other].finishes + _tail(estimate, found[other]))
                estimate.finishes = max(estimate.finishes, moved)
        if (bound := earliest.get(name, now)) > estimate.finishes + 1:
            estimate.finishes, estimate.limit = bound, "workers" if estimate.pipeline.pool else "host"
        delays[name] = estimate.finishes - played


def _tail(estimate: Estimate, upstream: Estimate) -> float:
    """How long it goes on after `upstream` has finished."""
    own, other = (max(flow.finishes for _, _, flow in each.parts) for each in (estimate, upstream))
    return max(own - other, 0)


def _earliest(sharers: list[Estimate], slots: int, now: float) -> dict[str, float]:
    """None finishes before the slots have done its work, and all that the others would have done by then."""
    loads = sorted(
        (max(each.finishes - now, 1), sum(flow.seconds for _, _, flow in each.parts), each.pipeline.name)
        for each in sharers
    )
    done, rate, found = 0.0, sum(seconds / takes for takes, seconds, _ in loads), {}
    for takes, seconds, name in loads:
        found[name] = now + (done + rate * takes) / slots
        done, rate = done + seconds, rate - seconds / takes
    return found
