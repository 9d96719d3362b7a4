from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from data_pipeline.drawing import svg
from data_pipeline.errors import InputError
from data_pipeline.formats.brackets import read_brackets

(TREE,) = read_brackets("(NS-causal (EDU (NNS Schools) (VBD shut)) (EDU (NNS cases) (VBD rose)))")


@given(st.integers(0, len(TREE) - 1), st.integers(-3, len(TREE) + 3))
@example(0, 2**31 - 1)
@example(len(TREE) - 1, 0)
def test_a_tree_with_a_wrong_parent_is_refused(node, wrong):
    assume(wrong != TREE.parent[node])
    parent = TREE.parent.copy()
    parent[node] = wrong
    with pytest.raises(InputError, match="the tree to draw"):
        svg(replace(TREE, parent=parent))


@pytest.mark.parametrize("field", ["parent", "node_type", "node_label", "words"])
def test_a_tree_with_an_array_of_the_wrong_length_is_refused(field):
    for values in (getattr(TREE, field)[:-1], np.tile(getattr(TREE, field), 2)):
        with pytest.raises(InputError, match="the tree to draw"):
            replace(TREE, **{field: values})._repr_svg_()
