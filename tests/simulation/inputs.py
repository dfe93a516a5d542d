"""What a partition waits for, and when it is stale. It goes by hours, and shares no code with orca."""

from collections import defaultdict

from tests.simulation.periods import WHOLE, keys_between, last_ended, span


def hours_of(key):
    return set(keys_between("hourly", *span(key)))


def is_settled(oracle, spec, key):
    return oracle.done.get((spec.name, key)) == spec.data_version or (spec.name, key) in oracle.skipped


def missing_inputs(oracle, spec, key, now):
    """Each dataset and key that holds a partition back."""
    for dataset in spec.reads if spec.settings["wait_for_inputs"] else ():
        writer, delivered = oracle.graph.specs.get(dataset), oracle.delivered[dataset]
        if writer and not writer.retired:
            if not writer.kind:
                continue
            needed = writer.keys_within(*spec.window(key)) if spec.kind else writer.fill_range(now)
            needed = [each for each in needed if not is_settled(oracle, writer, each)]
            if spec.kind and not _undelivered(spec, key, delivered):
                continue
            yield from ((dataset, each) for each in needed)
        elif spec.kind and delivered != {WHOLE}:
            yield from ((dataset, each) for each in _undelivered(spec, key, delivered))


def _undelivered(spec, key, delivered):
    return [each for each in spec.keys_within(*spec.window(key)) if not hours_of(each) <= delivered]


def missing_predecessor(oracle, spec, key):
    if spec.sequential and key != spec.first:
        before = last_ended(spec.kind, span(key)[0])
        if not is_settled(oracle, spec, before):
            return before
    return None


class Staleness:
    """By pipeline and key, places in the order of events."""

    def __init__(self):
        self.read = {}  # when the first step began of the run that made it done, or when it was marked
        self.changed = defaultdict(int)  # its inputs' latest commit
        self.perhaps_changed = defaultdict(int)  # the same, with those that orca may add after a failure

    def committed(self, graph, dataset, named, order, now, certain=True):
        for spec in graph.specs.values():
            if dataset in spec.reads and not spec.retired:
                for key in spec.readers_of([key for key in named if key != WHOLE], now):
                    self.perhaps_changed[spec.name, key] = order
                    if certain:
                        self.changed[spec.name, key] = order

    def allows(self, partition, stale):
        read = self.read[partition]
        return self.perhaps_changed[partition] > read if stale else self.changed[partition] < read
