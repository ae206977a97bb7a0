import collections
import dataclasses
import types

import numpy as np
import pytest

from tf_metrics._core import nest

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Box:
    item: object


TREE = {"z": Pair(1, [2, (3,)]), "a": Box(types.MappingProxyType({0: 4})), "none": {}}


def test_walk_keeps_the_order_and_tells_places_from_keys():
    found = list(nest.walk(TREE))
    assert found == [
        (("z", "left"), 1),
        (("z", "right", 0), 2),
        (("z", "right", 1, 0), 3),
        (("a", "item", 0), 4),
    ]
    assert [isinstance(path[-1], nest.Index) for path, _ in found] == [False, True, True, False]


@pytest.mark.parametrize("leaf", ["text", b"bytes", None, np.ones(2), Box, {1, 2}])
def test_leaves(leaf):
    ((path, found),) = nest.walk(leaf)
    assert path == ()
    assert found is leaf


def test_a_list_may_be_a_leaf_and_a_namedtuple_may_not():
    assert [leaf for _, leaf in nest.walk(TREE, nest.always)] == [1, [2, (3,)], 4]


def test_map_leaves_keeps_the_form_and_the_original():
    found = nest.map_leaves(lambda x: -x, TREE)
    assert found == {"z": Pair(-1, [-2, (-3,)]), "a": Box({0: -4}), "none": {}}
    assert (type(found["z"]), type(found["a"].item)) == (Pair, dict)
    assert TREE["a"].item[0] == 4


def test_build_reverses_walk_with_dicts():
    wanted = {"z": {"left": 1, "right": {0: 2, 1: {0: 3}}}, "a": {"item": {0: 4}}}
    assert nest.build(nest.walk(TREE)) == wanted


def test_a_tuple_as_a_key_stands_for_several():
    found = nest.by_key({("a", ("b",)): {"c": [1, 2]}, None: 3}, key=("root", 0))
    assert list(found) == [(("root", 0, "a", "b", "c"), [1, 2]), (("root", 0, None), 3)]
    assert [nest.of_key(key) for key in (None, "ab", ["a", (None, 0)])] == [(), ("ab",), ("a", 0)]


def test_paths_as_text():
    assert nest.join("a", "", None, 0, "b") == "a/0/b"
    assert (nest.show(("a",)), nest.show(("a", 1))) == ("'a'", "('a', 1)")
