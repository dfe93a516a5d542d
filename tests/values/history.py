"""One history: a random project, random moves, and then a person who mends it all."""

from contextlib import closing
from random import Random

from tests.values import checks, periods
from tests.values.checks import name
from tests.values.driver import Refused
from tests.values.oracle import Oracle
from tests.values.periods import HOUR
from tests.values.projects import NAMES, Generator, Pipeline, add_ranges
from tests.values.runtime import Runtime
from tests.values.upkeep import add_upkeep

MOVES = {
    "work": 30,
    "wait": 12,
    "rest": 6,
    "deliver": 12,
    "backfill": 8,
    "start": 3,
    "rebuild": 2,
    "cancel_rebuild": 1,
    "cancel": 4,
    "resume": 4,
    "mark": 4,
    "pause": 2,
    "crash": 2,
    "raise_version": 1,
}
UPKEEP_MOVES = {"edit": 8, "go_back": 3, "add_code": 2, "recheck": 6}


def has_upkeep(seed):
    return seed % 3 > 0


def random_project(seed, random):
    project = Generator(random).project()
    if has_upkeep(seed):
        add_upkeep(project, random)
    add_ranges(project, Random(f"ranges {seed}"))
    return project


class History(Runtime):
    def __init__(self, seed):
        random = Random(seed)
        project = random_project(seed, random)
        super().__init__(project, random)
        self.seed, self.toml = seed, self.project.toml()
        # Each history leaves out some sorts of move, so that the others come thicker.
        moves = MOVES | UPKEEP_MOVES if has_upkeep(seed) else MOVES
        self.moves = {move: weight for move, weight in moves.items() if weight > 10 or random.random() < 0.7}
        self.warehouse.bad_share = random.choice([0.1, 0.3]) if has_upkeep(seed) else 0
        self._streaks = Random(f"streaks {seed}")  # its own, so the rest of a seed stays
        self.editions = {(p, step): [0] for p in project.pipelines for step in p.code}  # each, in order
        self.log.append(f"with code: {', '.join(f'{p.name}.{step}' for p, step in self.editions)}")

    def play(self):
        with closing(self.orca):
            if self.random.random() < 0.5:  # half begin from a project that has caught up
                self._deliver_all()
                self.rest()
            count = self.random.randint(10, 40)
            for move in self.random.choices(list(self.moves), list(self.moves.values()), k=count):
                self._try(getattr(self, move))
                if move != "rest":
                    self.turn(may_begin=self.random.random() < 0.8)
            self.rest()
            self.mend()

    def story(self):
        lines = [line if isinstance(line, str) else _describe(line) for line in self.log]
        return "\n".join([f"seed {self.seed}", self.toml, *lines])

    def _try(self, request, *arguments, **options):
        try:
            return request(*arguments, **options)
        except Refused as refusal:
            self.log.append(f"  refused: {refusal}")
            self.counts["refused"] += 1

    def _say(self, move, text=""):
        self.log.append(f"{move} {text}")
        self.counts[f"move: {move}"] += 1

    def _some_keys(self, dataset):
        """A few neighbouring keys."""
        if dataset.timed and not isinstance(dataset, Pipeline):
            stride = self.project.stride  # outside data may come before its partition has begun
            since, until = self.project.registered - 3 * stride, self.now + stride // 2
            keys = periods.overlapping(dataset.kind, dataset.zone or "UTC", since, until)
        else:
            keys = self.warehouse.keys_of(dataset)
        if not keys:
            raise Refused(f"{dataset.name} has no partitions yet")
        first = self.random.randrange(len(keys))
        return list(keys[first : first + self.random.choice([1, 1, 1, 2, 3, 8])])

    def _target(self):
        pipeline = self.random.choice(self.project.pipelines)
        return pipeline, self._some_keys(pipeline)

    # The moves

    def work(self):
        for _ in range(self.random.randint(1, 4)):
            if self.orca.processes:
                self.turn([self.random.choice(self.orca.processes)], may_begin=self.random.random() < 0.8)

    def wait(self):
        stride = self.project.stride
        self.pass_time(self.random.choice([90, HOUR + 60, stride // 4, stride // 2, stride, 2 * stride]))

    def rest(self):
        self.come_to_rest()

    def deliver(self):
        if self.project.outside:
            dataset = self.random.choice(self.project.outside)
            self._commit(dataset, self._some_keys(dataset))

    def _commit(self, dataset, keys):
        self._say("commit", name(dataset, ",".join(keys)))
        self.orca.commit(dataset, keys, self.now)
        for key in keys:
            self.warehouse.deliver(dataset, key)
            self.causes.changed(dataset, key)

    def backfill(self):
        self._backfill(*self._target(), self.random.choice(["", "rerun", "rerun", "stale"]))

    def _backfill(self, pipeline, keys, option):
        self._say(f"backfill --{option}" if option else "backfill", name(pipeline, ",".join(keys)))
        return self.orca.backfill(pipeline, keys, self.now, **({option: True} if option else {}))

    def start(self):
        pipeline, keys = self._target()
        self._say("start", name(pipeline, ",".join(keys)))
        self.orca.start(pipeline, keys, self.now)

    def rebuild(self):
        if sources := [r.source for p in self.project.pipelines for r in p.reads if r.source.timed]:
            source = self.random.choice(sources)
            keys, widen = self._some_keys(source), self.random.random() < 0.3
            self._say("rebuild", name(source, ",".join(keys)) + " --widen" * widen)
            lacking = [key for key in keys if not self.warehouse.cell(source, key).build]
            if lacking and not isinstance(source, Pipeline):  # a person rebuilds from data that is there
                self._commit(source, lacking)
            self.orca.rebuild(source, keys, self.now, widen)

    def cancel_rebuild(self):
        if rebuilds := self.orca.open_rebuilds():
            self._cancel_rebuild(self.random.choice(sorted(rebuilds)))

    def _cancel_rebuild(self, rebuild_id):
        self._say("cancel --rebuild", rebuild_id)
        runs = self.orca.cancel_rebuild(rebuild_id, self.now)
        self.cancelled.update(run.id for run in runs)
        self.note_ended(runs)

    def cancel(self):
        if runs := self.orca.open_runs():
            run = self.random.choice(runs)
            self._say("cancel", f"{run.id}, which is {run.status}: {name(run.pipeline, ','.join(run.keys))}")
            self.cancelled.add(run.id)
            cancelled = self.orca.cancel(run.id, self.now)
            self.note_ended([] if run.status == "failed" else [cancelled])  # that one has had its try

    def resume(self):
        if ids := sorted(
            self.cancelled | {run.id for run in self.orca.open_runs() if run.status == "failed"}
        ):
            self._resume(self.random.choice(ids))

    def _resume(self, run_id):
        self._say("resume", run_id)
        self.orca.resume(run_id, self.now)
        self.resumed.add(run_id)
        for cell in (cell for cells in self.warehouse.cells.values() for cell in cells.values()):
            if cell.rejected and run_id in cell.runs:
                cell.rebuilt_by = run_id
        self.cancelled.discard(run_id)
        return True

    def mark(self):
        pipeline, keys = self._target()
        broken = [
            (p, [k])
            for p in self.project.pipelines
            for k, c in self.warehouse.cells[p].items()
            if c.unfinished
        ]
        if broken and self.random.random() < 0.6:
            pipeline, keys = self.random.choice(broken)
        # A person can't vouch for what is being written at that moment.
        running = [
            run for run in self.orca.open_runs() if run.status == "running" and run.pipeline is pipeline
        ]
        if not (keys := [key for key in keys if not any(key in run.keys for run in running)]):
            return
        how = self.random.choice(["done", "skipped", "missing"])
        self._say(f"mark --{how}", name(pipeline, ",".join(keys)))
        for key in self.orca.mark(pipeline, keys, how, self.now):
            was_skipped = self.warehouse.cell(pipeline, key).mark == "skipped"
            is_changed = self.warehouse.mark(pipeline, key, how)
            self.causes.marked(pipeline, key, how)
            if how == "done":
                self.causes.changed(pipeline, key, surely=is_changed)
            elif how == "skipped" and not was_skipped:
                self.causes.skipped(pipeline, key)

    def pause(self):
        self._toggle(
            self.random.choice([p for p in self.project.pipelines if p in self.paused or not self.paused])
        )

    def _toggle(self, pipeline):
        self.paused ^= {pipeline}
        self._say("pause" if pipeline in self.paused else "unpause", pipeline.name)
        self.orca.pause(pipeline, pipeline in self.paused)

    def crash(self):
        self._say("crash")
        super().crash()
        if self._streaks.random() < 0.2:
            self._crash_until_runs_fail()

    def _crash_until_runs_fail(self):
        self._say("crash again and again")
        for _ in range(4):
            self.turn()
            if self.random.random() < 0.5:
                self._try(self.deliver)
            super().crash()

    def raise_version(self):
        pipeline = self.random.choice(self.project.pipelines)
        pipeline.version += 1
        self._say("raise version", pipeline.name)
        self.orca.register(self.now)
        self.causes.version_raised(pipeline)

    def edit(self):
        if choices := self._editable():
            pipeline, step = self.random.choice(choices)
            self._change_code("edit", pipeline, step, max(self.editions[pipeline, step]) + 1)

    def go_back(self):
        if choices := [each for each in self._editable() if len(self.editions[each]) > 1]:
            pipeline, step = self.random.choice(choices)
            self._change_code("go back", pipeline, step, self.editions[pipeline, step][-2])

    def _editable(self):
        """An attempt that started before its step had `code` can't tell which files it ran."""
        blind = self.orca.without_fingerprints()
        return [each for each in self.editions if each not in blind]

    def _change_code(self, move, pipeline, step, edition):
        self._say(move, f"{pipeline.name}.{step} to edition {edition}")
        self.editions[pipeline, step].append(edition)
        pipeline.code[step] = edition
        self.orca.register(self.now)
        self.causes.code_edited(pipeline, self.orca.open_runs())

    def add_code(self):
        pipeline = self.random.choice(self.project.pipelines)
        if (step := self.random.choice(pipeline.steps).name) not in pipeline.code:
            self._say("add code", f"{pipeline.name}.{step}")
            pipeline.code[step], self.editions[pipeline, step] = 0, [0]
            self.orca.register(self.now)

    def recheck(self):
        pipeline, keys = self._target()
        cells = self.warehouse.cells
        rejected = [(p, [key]) for p in self.project.pipelines for key in cells[p] if cells[p][key].rejected]
        if rejected and self.random.random() < 0.7:
            pipeline, keys = self.random.choice(rejected)
        self._say("recheck", name(pipeline, ",".join(keys)))
        self.warehouse.audits += 1
        for key in self.orca.recheck(pipeline, keys, self.now):
            if not cells[pipeline][key].unexpected:
                raise checks.Fault("rejected", pipeline, key, "is rejected by metrics that are as expected")
            cells[pipeline][key].rejected = True

    # Mending

    def mend(self):
        """Does what orca advises until it advises nothing more. Then all must be done, and right."""
        self._say("mend")
        self.failure_rate = self.warehouse.bad_share = 0
        for pipeline in list(self.paused):
            self._toggle(pipeline)
        self._deliver_all()
        self.come_to_rest()
        states = self._mend_an_hour_later()
        try:
            checks.check_all_done(self.warehouse, states, self.orca.open_runs())
        except checks.Fault:  # stalled work upstream holds the backfills just made, for sensor_wait
            older = {run.id for run in self.orca.open_runs()}
            states = self._mend_an_hour_later()
            just_asked = [run for run in self.orca.open_runs() if run.id not in older]
            held = checks.held_upstream(self.warehouse, states, just_asked)
            checks.check_all_done(self.warehouse, states, self.orca.open_runs(), held)

    def _mend_an_hour_later(self):
        self.pass_time(HOUR + 60)  # past sensor_wait
        # Staleness moves one pipeline a round, and a resumed run may use a round up.
        rounds = 2 * len(self.project.pipelines) + 4
        for number in range(2 * rounds):
            # Deliveries have to end: those for a lookback start a sensor's earlier days, which look back too.
            if number < rounds:
                self._deliver_all()
            states = self.come_to_rest()
            if not self._follow_advice(states):
                return states
        return self.come_to_rest()

    def _deliver_all(self):
        """Outside sources catch up with all that is read of them."""
        needed = {pipeline: set(self.warehouse.keys_of(pipeline)) for pipeline in self.project.pipelines}
        for run in self.orca.open_runs():  # with no `start`, a rebuild can reach further back than those
            needed[run.pipeline].update(run.keys)
        for pipeline in reversed(self.project.pipelines):
            for key in needed[pipeline]:
                for read, each in self.warehouse.inputs(pipeline, key):
                    if read.source is not pipeline:
                        needed.setdefault(read.source, set()).add(each)
        for dataset in self.project.outside:
            if keys := [
                key for key in needed.get(dataset, ()) if not self.warehouse.cell(dataset, key).build
            ]:
                self._commit(dataset, sorted(keys))

    def _follow_advice(self, states):
        """Returns whether anything was set going."""
        failed = [run.id for run in self.orca.open_runs() if run.status == "failed"]
        resumed = [self._try(self._resume, run_id) for run_id in failed]
        if any(resumed):
            return True
        oracle = Oracle(self.warehouse, self.orca.open_runs())
        stopped = [  # one that has to wait for the clock keeps other runs from its keys until then
            rebuild_id
            for rebuild_id, (status, plan) in self.orca.open_rebuilds().items()
            if status == "failed" or not all(oracle.is_settled(p, key) for p in plan for key in plan[p])
        ]
        for rebuild_id in stopped:
            self._cancel_rebuild(rebuild_id)
        queued = sum(self._backfill(p, keys, "") for p, keys in self.orca.blocking(self.now).items() if keys)
        for pipeline, shown in states.items():
            if pipeline.kind == "keyed":  # orca can't list the keys that it has never had
                shown = dict.fromkeys(NAMES, "missing") | shown
            ended = {
                key: state for key, state in sorted(shown.items()) if self.warehouse.has_ended(pipeline, key)
            }
            if keys := [key for key, state in ended.items() if state not in ("stale", *checks.SETTLED)]:
                queued += self._backfill(pipeline, keys, "")
            if keys := [key for key, state in ended.items() if state == "stale"]:
                queued += self._backfill(pipeline, keys, "stale")
            if keys := [key for key, state in ended.items() if state == "old_code"]:
                queued += self._backfill(pipeline, keys, "old_code")
        return bool(stopped or queued)


def _describe(states):
    lines = []
    for pipeline, shown in states.items():
        by_state = {}
        for key, state in sorted(shown.items()):
            by_state.setdefault(state, []).append(key)
        lines.append(
            f"  at rest, {pipeline.name}: " + "; ".join(f"{s} {','.join(k)}" for s, k in by_state.items())
        )
    return "\n".join(lines)
