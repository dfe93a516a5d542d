"""The project as a whole, and what is looked up across its pipelines."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from orca.partitions import Kind
from orca.project.dataset import Dataset
from orca.project.pipeline import PAID_PLACEMENTS, Pipeline
from orca.project.settings import (
    AlertSettings,
    Ec2Settings,
    KubernetesSettings,
    Limit,
    RuntimeSettings,
    Secret,
    WatchdogSettings,
)


@dataclass(frozen=True)
class Project:
    name: str | None = None
    environment: str | None = None
    root: str = ""  # the folder of orca.toml, absolute
    pipelines: Mapping[str, Pipeline] = field(default_factory=dict)  # by level, then name
    levels: Mapping[str, int] = field(default_factory=dict)
    datasets: Mapping[str, Dataset] = field(default_factory=dict)
    limits: Mapping[str, Limit] = field(default_factory=dict)
    runtime: RuntimeSettings = field(default_factory=RuntimeSettings)
    prices: Mapping[str, float] = field(default_factory=dict)
    ec2: Ec2Settings = field(default_factory=Ec2Settings)
    kubernetes: KubernetesSettings = field(default_factory=KubernetesSettings)
    watchdog: WatchdogSettings = field(default_factory=WatchdogSettings)
    alerts: AlertSettings | None = None
    # The files that it was registered from. These are no settings, so they never make two projects differ.
    config_name: str = field(default="orca.toml", compare=False)
    config_files: tuple[str, ...] = field(default=(), compare=False)  # those that the config names
    config_digest: str = field(default="", compare=False)
    # By pattern of `code`, its files as `orca.fingerprints` packs them. Steps' fingerprints stand for these.
    code_files: Mapping[str, str] = field(default_factory=dict, compare=False)

    @cached_property
    def readers(self) -> Mapping[str, list[Pipeline]]:
        """By dataset, the pipelines that have it as an input."""
        found: dict[str, list[Pipeline]] = {}
        for pipeline in self.pipelines.values():
            for dataset in pipeline.inputs:
                found.setdefault(dataset, []).append(pipeline)
        return found

    def with_renamed(self, old: str, new: str) -> Project:
        pipelines = [
            replace(each, name=new) if each.name == old else each for each in self.pipelines.values()
        ]
        levels = {new if name == old else name: level for name, level in self.levels.items()}
        return replace(self, pipelines={each.name: each for each in pipelines}, levels=levels)

    def writers_to(self, reader: Pipeline) -> Iterator[Pipeline]:
        """The writers of its inputs, once for each dataset."""
        return (each for dataset in reader.inputs for each in self.writers.get(dataset, ()))

    def readers_from(self, writer: Pipeline) -> Iterator[Pipeline]:
        """The readers of what it writes, once for each dataset."""
        return (each for dataset in writer.writes for each in self.readers.get(dataset, ()))

    @cached_property
    def fed_by_files(self) -> frozenset[str]:
        """The datasets of files with partitions, and all that sensors make from them."""
        found = {name for name, dataset in self.datasets.items() if dataset.has_keys_in_names}
        found -= self.writers.keys()
        for pipeline in self.pipelines.values():  # writers come first
            if (
                pipeline.sensor
                and pipeline.partitions is not Kind.NONE
                and found.intersection(pipeline.inputs)
            ):
                found.update(pipeline.writes)
        return frozenset(found)

    @cached_property
    def has_calendars(self) -> bool:
        grids = (pipeline.grid for pipeline in self.pipelines.values())
        return any(grid.calendar for grid in grids) or any(each.calendar for each in self.datasets.values())

    @cached_property
    def secrets(self) -> tuple[Secret, ...]:
        values = [value for pipeline in self.pipelines.values() for value in pipeline.env.values()]
        values += filter(None, [self.alerts.urls, *self.alerts.routes.values()] if self.alerts else [])
        return tuple(dict.fromkeys(value for value in values if isinstance(value, Secret) and value.secret))

    @cached_property
    def paid_placements(self) -> frozenset[str]:
        return PAID_PLACEMENTS & {pipeline.placement for pipeline in self.pipelines.values()}

    @cached_property
    def has_remote_steps(self) -> bool:
        return bool(self.paid_placements) or any(pipeline.pool for pipeline in self.pipelines.values())

    @cached_property
    def writers(self) -> Mapping[str, list[Pipeline]]:
        found: dict[str, list[Pipeline]] = {}
        for pipeline in self.pipelines.values():
            for dataset in pipeline.writes:
                found.setdefault(dataset, []).append(pipeline)
        return found
