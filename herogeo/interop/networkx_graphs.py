"""Trees to and from networkx."""

import networkx as nx
import numpy as np

from data_pipeline.errors import InputError
from data_pipeline.formats.records import read_record
from data_pipeline.tree import NodeType, Tree, levels_and_positions
from herogeo.graphs.ordering import post_order

_FOR_OTHER_TREES = "For a tree that is not a document's, use herogeo.to_graphs."


def to_networkx(tree: Tree) -> nx.DiGraph:
    """A parsed tree as a `DiGraph` with edges from parent to child, and only values that GraphML can hold.

    Each node has `type`, `label` (a word's is the word), `position` among its siblings, and `start` and
    `end` in the text. A word also has `starts_sentence`, `starts_paragraph` and, if those were parsed,
    `dependency` and `head`, which is a node or -1.
    """
    if not isinstance(tree, Tree):
        raise InputError(f"to_networkx takes one Tree from the parser, not {type(tree).__name__}")
    tree.check("the tree")
    graph = nx.DiGraph()
    positions = levels_and_positions(tree.parent.astype(np.int64))[1].tolist()
    for node, (start, end) in enumerate(tree.character_spans().tolist()):
        kind = NodeType(tree.node_type[node]).name.lower()
        label = tree.node_label[node]
        graph.add_node(node, type=kind, label=label, position=positions[node], start=start, end=end)
    graph.add_edges_from((parent, node) for node, parent in enumerate(tree.parent[:-1].tolist()))
    leaves = np.flatnonzero(tree.node_type == NodeType.WORD).tolist()
    sentences = set(tree.sentence_starts.tolist())
    paragraphs = set(tree.paragraph_starts.tolist())
    for word, node in enumerate(leaves):
        own = graph.nodes[node]
        own.update(label=tree.words[word], starts_sentence=word in sentences)
        own.update(starts_paragraph=word in paragraphs)
        if len(tree.heads):
            head = tree.heads[word]
            own.update(head=leaves[head] if head >= 0 else -1, dependency=tree.dependencies[word])
    return graph


def from_networkx(graph: nx.DiGraph) -> Tree:
    """The `Tree` of a graph as `to_networkx` makes it.

    Siblings are ordered by `position`, or without it by the order of their edges.
    """
    keys, parent = post_order(graph)
    nodes = [graph.nodes[key] for key in keys]
    try:
        kinds = [NodeType[str(node["type"]).upper()] for node in nodes]
        leaves = [key for key, kind in zip(keys, kinds, strict=True) if kind == NodeType.WORD]
        # Keys are compared as text, because some file formats turn them into text.
        numbers = {"-1": -1} | {str(key): number for number, key in enumerate(leaves)}
        words = [graph.nodes[key] for key in leaves]
        record = {
            "parent": parent,
            "node_type": kinds,
            "node_label": [node["label"] if kind else "" for node, kind in zip(nodes, kinds, strict=True)],
            "words": [word["label"] for word in words],
            "offsets": [(word["start"], word["end"]) for word in words],
            "sentence_starts": np.flatnonzero([word["starts_sentence"] for word in words]),
            "paragraph_starts": np.flatnonzero([word["starts_paragraph"] for word in words]),
            "heads": [numbers[str(word["head"])] for word in words if "head" in word],
            "dependencies": [word["dependency"] for word in words if "head" in word],
        }
    except KeyError as error:
        raise InputError(
            f"a node lacks what to_networkx gives it, or has an unknown value: {error}. {_FOR_OTHER_TREES}"
        ) from error
    tree = read_record(record, "the graph")
    assert tree is not None
    return tree
