"""What ran, what was committed and what is therefore owed, worked out apart from orca.

It learns of steps from the stand-in processes, of people's requests from the moves, and of runs from their
rows after each transaction. It reads nothing of orca's ledger, pending keys or progress.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from orca.state.records import RANK, Trigger
from orca.store import history
from tests.simulation import checks
from tests.simulation.graphs import identity
from tests.simulation.inputs import Staleness, hours_of
from tests.simulation.periods import WHOLE, key_at, span

LIVE = ("queued", "running", "retrying")


class Write(NamedTuple):
    """What a step changed in its dataset, while running for one key."""

    run: int
    keys: list
    order: int


@dataclass(eq=False)
class Debt:
    """A partition's first step has to begin later than `after`, and succeed."""

    cause: str  # "snapshot" or "fire"
    after: int
    taken_by: int | None = None  # the sensor run that answers for it


@dataclass
class SeenRun:
    id: int
    pipeline: str
    keys: list
    trigger: str
    rebuild: int | None
    status: str = "queued"
    answers_fire: bool = False  # a fire queued it, or shares it
    attempts: int = 0
    owner: str | None = None
    spec: object = field(default=None, repr=False)  # as it was when the latest attempt began
    started: float = 0  # the first start under that data version
    not_before: float = 0
    finished: set = field(default_factory=set)  # keys whose last step succeeded
    made: set = field(default_factory=set)  # keys whose deciding step succeeded
    began: dict = field(default_factory=dict)  # by key, the place in order of its first step's success

    @property
    def is_live(self):
        return self.status in LIVE


class Oracle:
    def __init__(self, graph, now, tally):
        self.graph, self.tally = graph, tally
        self._order = count(1)
        self.runs = {}
        self.paused = set()
        self.rebuilds = {}  # by ID, for each pipeline in an open one, its level and keys
        self.delivered = defaultdict(set)  # by dataset, the hours that people have committed
        self.staleness = Staleness()
        # These are by pipeline and key.
        self.unfinished = set()  # an attempt at it has been cut short
        self.done = {}  # the data version of the latest success
        self.tried = defaultdict(set)  # the data versions under which a fill run of it came to nothing
        self.skipped = set()
        self.unannounced = defaultdict(list)  # writes that count once the key is finished
        self.debts = defaultdict(list)
        self.fires_unspent = Counter()  # how many more schedule runs it may have
        self.fires_due = {}  # by pipeline and time, the spec
        self.fires_made = set()
        self._fires_counted_to = now
        self._results = defaultdict(list)  # by owner, successes that it has yet to record
        self._step_rows, self._snapshots = set(), set()

    # What processes do.

    def step_began(self, process, others, now):
        checks.process_may_begin(self, process, others)
        if process.step == 0:
            checks.keys_are_ready(self, process, now)
        process.began = next(self._order)
        self.tally["steps"] += 1

    def step_succeeded(self, process):
        self._results[process.owner].append(process)

    # What people do. Each is called once orca has agreed to it.

    def time_passed(self, now):
        for spec in self.graph.specs.values():
            for time in [] if spec.retired else spec.fires_between(self._fires_counted_to, now):
                self.fires_due[spec.name, time] = spec
        self._fires_counted_to = now

    def committed(self, dataset, keys, now):
        order = next(self._order)
        self.delivered[dataset].update(*map(hours_of, keys) if keys else [{WHOLE}])
        self.staleness.committed(self.graph, dataset, keys or [], order, now)
        self._announce(dataset, keys or [WHOLE], order, now)

    def cancelled(self, run):
        self._forgive(run, run.keys)

    def marked(self, name, named, how, now):
        spec = self.graph.specs[name]
        for key in {key for given in named for key in spec.keys_for(given, now)}:
            if how == "skipped" and self.done.get((name, key)) == spec.data_version:
                continue
            self._forget(name, key)
            if how == "missing":
                continue
            if how == "done":
                self.done[name, key] = spec.data_version
                self.staleness.read[name, key] = next(self._order)
            else:
                self.skipped.add((name, key))
            for run in self._runs_of(name, "failed"):
                if key in run.keys:
                    self._forgive(run, [key])
                    self._drop_writes(run, [key])

    def rebuild_asked(self, rebuild_id, dataset, keys_by_pipeline):
        levels = self.graph.levels_from(dataset)
        self.rebuilds[rebuild_id] = {name: (levels[name], keys) for name, keys in keys_by_pipeline.items()}

    def registered(self, graph, name, now, observe):
        """`observe` shows it the transaction, whose fires and withdrawals are of the old definition."""
        old, new = self.graph.specs[name], graph.specs[name]
        if old.kind != new.kind:
            for run in self._runs_of(name, "failed"):
                self._forgive(run, run.keys)  # it has run, and can no longer be resumed
        if new.retired or old.kind != new.kind:
            for plan in self.rebuilds.values():
                plan.pop(name, None)
        self.graph, fired_under = graph, self.graph
        observe(fired_under=fired_under)
        if new.retired or old.fire_hours != new.fire_hours:
            self.fires_due = {fire: spec for fire, spec in self.fires_due.items() if fire[0] != name}
        if old.kind != new.kind:
            for by_key in (self.debts, self.fires_unspent):
                for (_, key), value in [(at, by_key.pop(at)) for at in list(by_key) if at[0] == name]:
                    for new_key in new.keys_for(key, now):
                        by_key[name, new_key] += value

    # What transactions do.

    def observe(self, db, world, owner, now, fired_under=None):
        """Takes in one transaction: a tick of `owner`, or a person's."""
        recorded = [process for process in self._results.pop(owner, []) if self._is_current(process)]
        self._check_rows(db, recorded)
        for process in recorded:
            self._record(process, now)
        fires = {(identity(title), at) for title, at in db.query("SELECT pipeline, at FROM fires")}
        for fire in sorted(fires - self.fires_made):
            self._fired(fire, (fired_under or self.graph).specs[fire[0]])
        rows = history.runs(db)[::-1]
        checks.history_follows_renames(self, rows)
        for row in rows:
            if run := self.runs.get(row.id):
                if owner and run.owner == owner and row.status.value == "queued":
                    # Its other keys wait for inputs, and readers needn't wait with them.
                    self._announce_finished(run, now)
                self._follow(row, now)
        for row in rows:
            if row.id not in self.runs:
                self._queued(row, world.labels(row.kind, row.keys) or [WHOLE], now)
                self._follow(row, now)
        started = [row for row in rows if row.attempts > self.runs[row.id].attempts]
        for row in started:
            self._started(row, now)
        for row in started:
            checks.attempt_may_start(self, row, world.owners, now)
        self.rebuilds = {number: plan for number, plan in self.rebuilds.items() if number in world.rebuilds}

    def _is_current(self, process):
        run = self.runs[process.run]
        return (run.status, run.attempts, run.owner) == ("running", process.attempt, process.owner)

    def _check_rows(self, db, recorded):
        steps = set(db.query("SELECT run, attempt, step, key FROM steps WHERE error = ''"))
        snapshots = set(db.query("SELECT snapshot FROM commits WHERE run IS NOT NULL"))
        checks.results_are_fenced(self, recorded, steps - self._step_rows, snapshots - self._snapshots)
        self._step_rows |= steps
        self._snapshots |= snapshots

    def _record(self, process, now):
        run, name = self.runs[process.run], process.pipeline
        report = process.reports[0] if process.reports else None
        # What a gather step names belongs to no one key, so it isn't owed if later steps may fail for some.
        waits_for_all = len(process.keys) > 1 and process.step < len(run.spec.shape) - 1
        for key in process.keys:
            if process.step == 0:
                debts = self.debts[name, key]
                self.debts[name, key] = [debt for debt in debts if debt.after > process.began]
                run.began[key] = process.began
            if process.step == run.spec.writer:
                self._wrote(run, key, report, now)
            if process.step == run.spec.writer and (not report or report.changed):
                named = report.partitions.split(",") if report else [key]
                if not (report and waits_for_all):
                    self.unannounced[name, key].append(Write(run.id, named, next(self._order)))
            if process.step == run.spec.deciding_step:
                self._made(run, key)
            if process.step == len(run.spec.shape) - 1:
                run.finished.add(key)

    def _wrote(self, run, key, report, now):
        name, order = run.pipeline, next(self._order)
        if (name, key) in self.unfinished:
            self.staleness.committed(self.graph, name, [key], order, now, certain=False)
        if not report or report.changed:
            named = report.partitions.split(",") if report else [key]
            self.staleness.committed(self.graph, name, named, order, now)

    def _made(self, run, key):
        name = run.pipeline
        run.made.add(key)
        if not self.graph.specs[name].fills or span(key)[1] <= run.started:
            self._forget(name, key)
            self.done[name, key] = run.spec.data_version
            self.staleness.read[name, key] = run.began.get(key) or self.staleness.read[name, key]
        elif self.done.get((name, key)) != run.spec.data_version:
            self.done.pop((name, key), None)  # rewritten, but only in part

    def _forget(self, name, key):
        self.done.pop((name, key), None)
        self.tried.pop((name, key), None)
        self.skipped.discard((name, key))

    def _fired(self, fire, spec):
        checks.fire_was_due(self, fire)
        name, time = fire
        self.fires_made.add(fire)
        self.tally["fires"] += 1
        del self.fires_due[fire]
        if spec.settings["catchup"] == "latest":
            self.fires_due = {f: s for f, s in self.fires_due.items() if f[0] != name or f[1] > time}
        for key in spec.fired_keys(time):
            self.fires_unspent[name, key] += 1
            self.debts[name, key].append(Debt("fire", next(self._order)))

    def _queued(self, row, keys, now):
        run = self.runs[row.id] = SeenRun(
            row.id, identity(row.pipeline), keys, row.trigger.value, row.rebuild
        )
        checks.run_may_be_queued(self, run, now)
        self.tally[f"{run.trigger} runs"] += 1
        for key in keys:
            if run.trigger == "schedule":
                self.fires_unspent[run.pipeline, key] -= 1
            for debt in self.debts[run.pipeline, key] if run.trigger == "sensor" else ():
                debt.taken_by = run.id

    def _started(self, row, now):
        run, spec = self.runs[row.id], self.graph.specs[identity(row.pipeline)]
        if not run.spec or run.spec.data_version != spec.data_version:
            run.started, run.finished, run.made = now, set(), set()
        if run.attempts:
            self.unfinished.update((run.pipeline, key) for key in run.keys)
        run.attempts, run.spec = row.attempts, spec

    def _follow(self, row, now):
        run = self.runs[row.id]
        before, run.status, run.owner = run.status, row.status.value, row.owner
        run.answers_fire = row.rank == RANK[Trigger.SCHEDULE]
        if run.status == before:
            return
        if before == "running" and run.status != "succeeded":
            self.unfinished.update((run.pipeline, key) for key in run.keys)
        delay = self.graph.specs[run.pipeline].settings["retry_delay"]
        if run.status != "running":
            run.not_before = now + delay if run.status == "retrying" else 0
        if before in LIVE and not run.is_live:
            self._closed(run, row.error.startswith("withdrawn"), now)
        if run.status == "cancelled":
            self._drop_writes(run, run.keys)

    def _closed(self, run, withdrawn, now):
        name = run.pipeline
        self._announce_finished(run, now)
        for key in set(run.keys) - run.finished:
            if withdrawn:
                self.fires_unspent[name, key] += run.answers_fire
            elif run.trigger == "fill" and run.status != "succeeded":
                self.tried[name, key].add((run.spec or self.graph.specs[name]).data_version)
        run.finished = set()

    def _announce_finished(self, run, now):
        for key in sorted(run.finished):
            for write in self.unannounced.pop((run.pipeline, key), ()):
                self._announce(run.pipeline, write.keys, write.order, now, self.rebuilds.get(run.rebuild, {}))

    def _announce(self, dataset, named, order, now, rebuild=()):
        for spec in self.graph.specs.values():
            if not spec.senses or dataset not in spec.reads:
                continue
            if named != [WHOLE]:
                keys = spec.readers_of(named, now)
            else:
                keys = spec.fired_keys(now) if spec.fire_hours else spec.keys_for(key_at(spec.kind, now), now)
            for key in keys:
                # A rebuild answers its own snapshots, and only for the keys that it was asked for.
                if spec.name not in rebuild or key in rebuild[spec.name][1]:
                    self.debts[spec.name, key].append(Debt("snapshot", order))
                    self.tally["sensed keys"] += 1

    def _runs_of(self, name, status):
        return [run for run in self.runs.values() if (run.pipeline, run.status) == (name, status)]

    def _forgive(self, run, keys):
        """A person gave up on `run`, and so on what it was to answer."""
        for key in keys:
            debts = self.debts[run.pipeline, key]
            self.debts[run.pipeline, key] = [d for d in debts if d.cause != "fire" and d.taken_by != run.id]

    def _drop_writes(self, run, keys):
        for key in keys:
            writes = self.unannounced[run.pipeline, key]
            self.unannounced[run.pipeline, key] = [write for write in writes if write.run != run.id]

    # What is left.

    def unfilled(self, now):
        return [
            (spec.name, key)
            for spec in self.graph.specs.values()
            for key in (spec.fill_range(now) if spec.fills else ())
            if self.done.get((spec.name, key)) != spec.data_version and (spec.name, key) not in self.skipped
        ]

    def owed(self, now):
        return [
            *(f"{name} {key} is not filled" for name, key in self.unfilled(now)),
            *(f"{name} has not fired for {key_at('hourly', time)}" for name, time in self.fires_due),
            *(
                f"{name} {key} has not run since its {debts[-1].cause}"
                for (name, key), debts in self.debts.items()
                if debts
            ),
            *(f"run {run.id} is {run.status}" for run in self.runs.values() if run.is_live),
            *(f"rebuild {number} is open" for number in self.rebuilds),
        ]
