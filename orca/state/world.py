"""The project and all that is unfinished in it.

Deciding functions read a World. The engine changes it through the methods here, which keep the
indexes right, note each change for the store, and note which pipelines need another look.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import TypeVar

from orca.errors import NotFoundError
from orca.graph import Graph
from orca.partitions import Grid, KeySet, Kind
from orca.partitions.keys import key_text
from orca.project import Pipeline, Project
from orca.selection import is_selector, refuse_selector, select
from orca.state.alerts import Alert, AlertKind
from orca.state.journal import Journal
from orca.state.key_names import KeyNames
from orca.state.ledger import Fact, Ledger
from orca.state.limits import LimitBook, Turn
from orca.state.machines import Charge, Machine, Phase
from orca.state.open_runs import Batch, OpenRuns, RunsById
from orca.state.owners import Owner, Role
from orca.state.pipeline import PipelineState
from orca.state.records import Commit, Hold, Rebuild, Run, Status
from orca.state.sources import SourceState
from orca.state.waits import UpcomingCache, Waits

K = TypeVar("K")
T = TypeVar("T")

CHARGE_SECONDS = 2 * 86400  # how long an ended charge stays in memory: a budget needs only today's


def _keep_if(wanted: bool, index: dict[K, T], key: K, value: T) -> None:
    if wanted:
        index[key] = value
    else:
        index.pop(key, None)


@dataclass
class LastIds:
    run: int = 0
    commit: int = 0
    rebuild: int = 0
    charge: int = 0
    place: int = 0  # in the order of events that build records are compared by


class World:
    def __init__(self, store_id: str = "") -> None:
        self.id = store_id
        self.journal = Journal()
        self.ledger = Ledger(self.journal)
        self.names = KeyNames(self.journal)
        self.last_ids = LastIds()
        self.project = Project()
        self.states: dict[str, PipelineState] = {}  # retired pipelines too
        self.running: dict[int, Run] = {}
        self.unseen: dict[str, dict[int, Commit]] = {}  # by pipeline, commits not yet shown to sensors
        self.rebuilds: dict[int, Rebuild] = {}  # the open ones
        self.sources: dict[str, SourceState] = {}  # by dataset
        self.machines: dict[str, Machine] = {}  # those not yet gone
        self.owners: dict[str, Owner] = {}
        # Those of `owners` that are alive, in a process that only reads. Decisions go by leases instead.
        self.alive: Sequence[Owner] | None = None
        self.touched: set[str] = set()  # pipelines whose facts changed since they were last weighed
        self.starving: set[str] = set()  # pipelines with starved partitions
        self.upcoming = UpcomingCache()
        self.limits = LimitBook()
        self.has_remote_owners = False
        self.doubted: set[str] = set()  # the owners whose leases this process has seen run out
        self._graph: Graph | None = None
        self._retired: Project | None = None
        self._kept_in: dict[int, OpenRuns] = {}  # for each open run

    @property
    def runs(self) -> Mapping[int, Run]:
        """The open ones."""
        return RunsById(self._kept_in, lambda run_id: self._kept_in[run_id].run(run_id))

    @property
    def graph(self) -> Graph:
        if self._graph is None:
            self._graph = Graph(self.project.pipelines.values())
        return self._graph

    @property
    def retired_readers(self) -> Mapping[str, list[Pipeline]]:
        """By dataset, the retired pipelines that had it as an input."""
        if self._retired is None:
            retired = {name: state.pipeline for name, state in self.states.items() if state.retired}
            self._retired = Project(pipelines=retired)
        return self._retired.readers

    def set_project(self, project: Project) -> None:
        self.project, self._graph, self._retired = project, None, None
        self.ledger.memo.clear()
        self.starving &= project.pipelines.keys()
        self.touch_all()

    def touch(self, pipeline: str) -> None:
        """Its facts have changed, so a scheduler must weigh it again."""
        self.touched.add(pipeline)
        if pipeline in self.upcoming.found:
            self.upcoming.drop(self.project, [pipeline])

    def touch_dataset(self, dataset: str) -> None:
        self.touched.add(dataset)
        self.upcoming.drop(self.project, [reader.name for reader in self.project.readers.get(dataset, ())])

    def touch_all(self) -> None:
        self.touched.update(self.project.pipelines)
        self.upcoming.found.clear()

    def state_of(self, name: str) -> PipelineState:
        """The registered pipeline that a person named."""
        if name in self.project.pipelines:
            return self.states[name]
        refuse_selector(name)
        if name in self.states:
            raise NotFoundError(f"{name} is retired: put it back in orca.toml and run `orca register`")
        for pipeline in self.project.pipelines.values():
            if pipeline.renamed_from == name:
                raise NotFoundError(f"{name} was renamed: it is {pipeline.name} now")
        near = get_close_matches(name, self.project.pipelines, n=1)
        fix = f"did you mean {near[0]}?" if near else "if it is new in orca.toml, run `orca register`"
        raise NotFoundError(f"no pipeline {name!r} is registered: {fix}")

    def states_of(self, selector: str | None) -> list[PipelineState]:
        """The registered pipelines that a person named or selected, writers first. None is all of them."""
        if selector is not None and not is_selector(selector):
            return [self.state_of(selector)]
        pipelines = self.project.pipelines
        return [
            self.states[name] for name in (pipelines if selector is None else select(pipelines, selector))
        ]

    def labels(self, kind: Kind, keys: KeySet) -> list[str]:
        """Each key as users write it; none for a pipeline without partitions."""
        if kind is Kind.KEYED:
            return [self.names.names[key] for key in keys]
        return [] if kind is Kind.NONE else [key_text(kind, key) for key in keys]

    def describe(self, kind: Kind, keys: KeySet, most: int | None = 5) -> str:
        """The keys as ranges, or keyed ones as a list. Past `most` of either, the rest are counted."""
        if kind is Kind.KEYED:
            shown = keys if most is None else keys.head(most)
            more = f" and {len(keys) - len(shown):,} more" if shown != keys else ""
            return ",".join(self.labels(kind, shown)) + more
        return Grid(kind).describe(keys, most)

    def subject(self, pipeline: str, keys: KeySet) -> str:
        """`days 2024-03-01..2024-03-05`, or only the name of a pipeline without partitions."""
        return f"{pipeline} {self.describe(self.states[pipeline].pipeline.partitions, keys)}".strip()

    def keys_of(self, commit: Commit) -> str:
        return commit.named or self.describe(commit.kind, commit.source, None)

    def next_place(self) -> int:
        self.last_ids.place += 1
        return self.last_ids.place

    # Each `index_*` adds a record that was loaded from the store to the indexes.
    # Each `save_*` does the same for a changed record, and has the store write it at the commit.

    def index_run(self, run: Run) -> None:
        runs = self.states[run.pipeline].runs
        runs.index(run)
        self.touch(run.pipeline)
        _keep_if(run.is_open, self._kept_in, run.id, runs)
        _keep_if(run.status is Status.RUNNING, self.running, run.id, run)

    def index_batches(self, pipeline: str, batches: Sequence[Batch]) -> None:
        runs = self.states[pipeline].runs
        runs.add_batches(pipeline, batches)
        self.touch(pipeline)
        for batch in batches:
            self._kept_in.update(dict.fromkeys(batch.keys, runs))

    def save_run(self, run: Run) -> None:
        if run.id not in self.journal.runs:
            self.journal.claimed_before[run.id] = self.states[run.pipeline].runs.claimed_by(run.id)
        self.journal.runs[run.id] = run
        self.index_run(run)

    def index_commit(self, commit: Commit) -> None:
        if commit.pipeline is not None:
            unseen = self.unseen.get(commit.pipeline, {})
            _keep_if(not commit.seen, unseen, commit.id, commit)
            _keep_if(bool(unseen), self.unseen, commit.pipeline, unseen)

    def save_commit(self, commit: Commit) -> None:
        self.journal.commits[commit.id] = commit
        self.index_commit(commit)

    def index_rebuild(self, rebuild: Rebuild) -> None:
        _keep_if(rebuild.is_open, self.rebuilds, rebuild.id, rebuild)
        self.upcoming.drop(self.project, list(rebuild.plan))
        if not rebuild.is_open:
            self.touched.update(rebuild.plan)  # the keys it had reserved are free

    def save_rebuild(self, rebuild: Rebuild) -> None:
        self.journal.rebuilds[rebuild.id] = rebuild
        self.index_rebuild(rebuild)

    def rename(self, old: str, new: str) -> None:
        """Gives a pipeline's ledger and history another name. Do it before anything else changes them."""
        state = self.states[new] = self.states.pop(old)
        state.pipeline = replace(state.pipeline, name=new)
        self.set_project(self.project.with_renamed(old, new))
        self.ledger.rename(old, new)
        state.runs.rename(new)
        machines = (machine for machine in self.machines.values() if machine.pipeline == old)
        records: list[Charge | Machine] = [*state.charges.values(), *machines]
        for record in records:
            record.pipeline = new
        for commit in self.unseen.pop(old, {}).values():
            commit.pipeline = new
            self.index_commit(commit)
        for rebuild in list(self.rebuilds.values()):
            if entry := rebuild.plan.get(old):
                entry.pipeline = new
                rebuild.plan = {entry.pipeline: entry for entry in rebuild.plan.values()}
                self.save_rebuild(rebuild)
        self.journal.renamed.append((new, old))
        self.save_state(state)

    def save_state(self, state: PipelineState) -> None:
        self.journal.pipelines.add(state.name)
        self.touch(state.name)

    def save_timings(self, state: PipelineState) -> None:
        """While it has a run going, they wait for that run's end: they are only for estimates."""
        self.journal.timings.add(state.name)
        self.touch(state.name)

    def index_waits(self, state: PipelineState, waits: Waits) -> None:
        state.waits = waits
        is_starving = waits.starved and state.name in self.project.pipelines
        (self.starving.add if is_starving else self.starving.discard)(state.name)

    def save_waits(self, state: PipelineState, waits: Waits) -> None:
        if waits != state.waits:
            self.journal.pipelines.add(state.name)
            self.index_waits(state, waits)

    def save_turn(self, state: PipelineState, turn: Turn | None) -> None:
        if turn != state.turn:
            self.journal.pipelines.add(state.name)
            self.limits.index_turn(state, turn)

    def save_holds(self, run: Run, holds: tuple[Hold, ...]) -> None:
        if holds != run.holds:
            before, run.holds = run.holds, holds
            self.journal.holds.add(run.id)
            self.save_run(run)
            kept = {hold[:2] for hold in holds}
            for gone in (hold for hold in before if hold.share and hold.slot is not None):
                if gone[:2] not in kept:
                    self._pass_on(gone)

    def _pass_on(self, gone: Hold) -> None:
        """A slot is taken for as long as any step that shares it is going."""
        for run in reversed(self.running.values()):  # the last to start will mostly be the last to end
            for hold in run.holds:
                if (hold.limit, hold.share, hold.slot) == (gone.limit, gone.share, None):
                    heir = hold._replace(slot=gone.slot)
                    self.save_holds(run, tuple(heir if each is hold else each for each in run.holds))
                    return

    def save_start(self, limit: str, slot: int, at: float) -> None:
        self.journal.starts[limit, slot] = at
        self.limits.index_start(limit, slot, at)

    def save_pending(self, state: PipelineState, changes: Mapping[int, float | None]) -> None:
        if changes:
            state.pending.apply(changes)
            self.journal.pending.update({(state.name, key): since for key, since in changes.items()})
            self.touch(state.name)

    def save_source(self, source: SourceState) -> None:
        self.sources[source.dataset] = self.journal.sources[source.dataset] = source

    def index_machine(self, machine: Machine) -> None:
        _keep_if(machine.phase is not Phase.GONE, self.machines, machine.id, machine)

    def save_machine(self, machine: Machine) -> None:
        self.journal.machines[machine.id] = machine
        self.index_machine(machine)

    def index_charge(self, charge: Charge) -> None:
        charges = self.states[charge.pipeline].charges
        charges[charge.id] = charge
        while (ended := next(iter(charges.values())).ended) and ended < charge.started - CHARGE_SECONDS:
            del charges[next(iter(charges))]
        self.touch(charge.pipeline)

    def save_charge(self, charge: Charge) -> None:
        self.journal.charges[charge.id] = charge
        self.index_charge(charge)

    def index_owners(self, owners: dict[str, Owner]) -> None:
        if _takers(self.owners) != _takers(owners):
            self.touch_all()  # work is moving only while someone is there to take it
        self.owners, self.has_remote_owners = owners, any(each.is_remote for each in owners.values())

    def doubt(self, owners: set[str]) -> None:
        if owners != self.doubted:
            self.doubted = owners
            self.touch_all()

    def save_owner(self, owner: Owner) -> None:
        self.index_owners(self.owners | {owner.id: owner})
        self.journal.owners[owner.id] = owner

    def drop_owner(self, owner_id: str) -> None:
        self.index_owners({name: owner for name, owner in self.owners.items() if name != owner_id})
        self.journal.owners[owner_id] = None

    def alerts_of(self, kind: AlertKind) -> bool:
        settings = self.project.alerts
        return settings is not None and (settings.on is None or kind in settings.on)

    def alert(self, alert: Alert) -> None:
        """The store keeps one alert for an ID, however often it is told of it."""
        if self.alerts_of(AlertKind(alert.kind)):
            self.journal.alerts.append(alert)

    def note(self, state: PipelineState, fact: Fact, keys: KeySet, scope: str | None = None) -> None:
        name = state.pipeline.name
        self.ledger.add(name, fact, scope or state.scope(fact), keys)
        self.touch(name)

    def forget(self, state: PipelineState, fact: Fact, keys: KeySet, but: str | None = None) -> None:
        """Takes `keys` out of `fact` under every scope of the pipeline's kind, except `but`."""
        pipeline = state.pipeline
        if keys:
            self.ledger.remove_all(pipeline.name, fact, pipeline.partitions, keys, but)
        self.touch(pipeline.name)


def _takers(owners: dict[str, Owner]) -> dict[str, object]:
    return {
        each.id: each.code for each in owners.values() if each.role is not Role.MACHINE and each.takes_work
    }
