"""The order of a networkx tree's nodes. This module does not import PyG."""

from typing import Any

import networkx as nx
import numpy as np

from data_pipeline.errors import InputError


def post_order(graph: nx.DiGraph) -> tuple[list[Any], np.ndarray]:
    """A networkx tree's nodes in post-order, and each one's parent as a place among them, or -1."""
    if not (graph.is_directed() and len(graph) and nx.is_arborescence(graph)):
        raise InputError(
            "expected a DiGraph that is one tree, with edges from parent to child. If yours go the other "
            "way, pass graph.reverse(); if they have no direction, networkx.bfs_tree gives them one."
        )
    keys = []
    waiting = [key for key, degree in graph.in_degree if not degree]
    while waiting:
        keys.append(waiting.pop())
        waiting += sorted(graph[keys[-1]], key=lambda child: graph.nodes[child].get("position", 0))
    places = {key: place for place, key in enumerate(reversed(keys))}
    parent = [places[next(graph.predecessors(key))] for key in keys[:0:-1]]
    return keys[::-1], np.array([*parent, -1])
