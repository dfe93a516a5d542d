"""How pipelines depend on one another through the datasets they read and write."""

from collections.abc import Iterable

import networkx as nx

from orca.project import Pipeline

# A node is (role, name), since a dataset and a pipeline may share a name.
_Node = tuple[str, str]
_PIPELINE = "pipeline"
_DATASET = "dataset"


class Graph:
    """Edges follow the data: from a dataset to its readers, and from a pipeline to what it writes."""

    def __init__(self, pipelines: Iterable[Pipeline]) -> None:
        self._graph = nx.DiGraph()
        self._upstream: dict[str, frozenset[str]] = {}
        self._downstream: dict[str, frozenset[str]] = {}
        # Sorted, so that the path shown for a cycle doesn't depend on the order of the file.
        for pipeline in sorted(pipelines, key=lambda p: p.name):
            node = (_PIPELINE, pipeline.name)
            self._graph.add_node(node)
            self._graph.add_edges_from(((_DATASET, name), node) for name in sorted(pipeline.inputs))
            self._graph.add_edges_from((node, (_DATASET, name)) for name in sorted(pipeline.writes))

    def cycles(self) -> list[list[str]]:
        """For each knot, a shortest loop through its first pipeline: pipeline, dataset, ..., pipeline."""
        knots = (knot for knot in nx.strongly_connected_components(self._graph) if len(knot) > 1)
        return sorted(self._cycle_in(knot) for knot in knots)

    def _cycle_in(self, knot: set[_Node]) -> list[str]:
        first = min(node for node in knot if node[0] == _PIPELINE)
        edges = nx.generic_bfs_edges(
            self._graph, first, neighbors=lambda node: (to for to in self._graph[node] if to in knot)
        )
        parents = {child: parent for parent, child in edges}
        backwards = [first, next(node for node in parents if self._graph.has_edge(node, first))]
        while backwards[-1] != first:
            backwards.append(parents[backwards[-1]])
        return [name for _, name in reversed(backwards)]

    def levels(self) -> dict[str, int]:
        """The most pipelines on any path to each, by level and then name. There must be no cycle."""
        return _levels(self._graph)

    def levels_from(self, dataset: str) -> dict[str, int]:
        """The pipelines downstream of `dataset`, with their levels along paths that start from it."""
        node = (_DATASET, dataset)
        if node not in self._graph:
            return {}
        return _levels(self._graph.subgraph(nx.descendants(self._graph, node)))

    def upstream(self, pipeline: str) -> frozenset[str]:
        if pipeline not in self._upstream:
            self._upstream[pipeline] = _pipelines(nx.ancestors(self._graph, (_PIPELINE, pipeline)))
        return self._upstream[pipeline]

    def downstream(self, pipeline: str) -> frozenset[str]:
        if pipeline not in self._downstream:
            self._downstream[pipeline] = _pipelines(nx.descendants(self._graph, (_PIPELINE, pipeline)))
        return self._downstream[pipeline]


def _pipelines(nodes: Iterable[_Node]) -> frozenset[str]:
    return frozenset(name for role, name in nodes if role == _PIPELINE)


def _levels(graph: nx.DiGraph) -> dict[str, int]:
    # A node's generation is its longest path in edges. Pipelines and datasets alternate, so half of it
    # counts the pipelines before it, whether the path starts at a pipeline or at a dataset.
    found = sorted(
        (generation // 2, name)
        for generation, nodes in enumerate(nx.topological_generations(graph))
        for role, name in nodes
        if role == _PIPELINE
    )
    return {name: level for level, name in found}
