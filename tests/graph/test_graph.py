from hypothesis import given
from hypothesis import strategies as st

from orca.graph import Graph
from orca.project import Pipeline, Read, Step


def pipeline(name, reads="", writes=None):
    """By default it writes a dataset of its own name."""
    step = Step("main", reads=tuple(map(Read, reads.split())), writes=tuple((writes or name).split()))
    return Pipeline(name, (step,))


SHORTCUT = [pipeline("c", "b raw"), pipeline("b", "a"), pipeline("a", "raw"), pipeline("alone")]


def test_a_level_is_the_longest_path():
    assert list(Graph(SHORTCUT).levels().items()) == [("a", 0), ("alone", 0), ("b", 1), ("c", 2)]


def test_levels_from_a_dataset_count_only_paths_from_it():
    graph = Graph([*SHORTCUT, pipeline("d", "c side")])
    assert list(graph.levels_from("raw").items()) == [("a", 0), ("b", 1), ("c", 2), ("d", 3)]
    assert graph.levels_from("side") == {"d": 0}
    assert graph.levels_from("d") == graph.levels_from("unknown") == {}


def test_reading_what_you_write_is_no_cycle():
    graph = Graph([pipeline("a", "a")])
    assert (graph.cycles(), graph.levels(), graph.levels_from("a")) == ([], {"a": 0}, {})


KNOTS = [
    *(pipeline("a", "z", "x"), pipeline("b", "x", "y"), pipeline("c", "x y", "z"), pipeline("after", "z")),
    *(pipeline("p", "q z"), pipeline("q", "p")),
]


@given(st.permutations(KNOTS))
def test_each_knot_shows_one_shortest_cycle_whatever_the_order(pipelines):
    assert Graph(pipelines).cycles() == [["a", "x", "c", "z", "a"], ["p", "p", "q", "q", "p"]]


@given(st.lists(st.sets(st.integers(0, 9)), max_size=10))
def test_levels_and_reach_follow_their_definitions(reads):
    levels, above, pipelines = {}, {}, []
    for number, wanted in enumerate(reads):
        name, parents = str(number), [str(n) for n in wanted if n < number]
        pipelines.append(pipeline(name, " ".join([*parents, "outside"] if number % 2 else parents)))
        levels[name] = max((levels[parent] + 1 for parent in parents), default=0)
        above[name] = set(parents).union(*(above[parent] for parent in parents))
    graph = Graph(pipelines)
    assert graph.levels() == levels
    for name in levels:
        assert graph.upstream(name) == above[name]
        assert graph.downstream(name) == {other for other in levels if name in above[other]}


def test_a_long_chain_and_a_long_cycle_need_no_recursion():
    chain = [pipeline(f"p{n}", f"p{n - 1}") for n in range(5000)]
    graph = Graph(chain)
    assert (
        graph.levels()["p4999"] == graph.levels_from("p-1")["p4999"] == len(graph.upstream("p4999")) == 4999
    )
    assert [len(cycle) for cycle in Graph([*chain, pipeline("p-1", "p4999")]).cycles()] == [10003]
