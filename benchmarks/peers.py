"""The peers: HERO's encoder as a researcher would write it today, in plain PyTorch or in DGL."""

import os
from collections import defaultdict

import torch


class Forest:
    """A batch of trees as flat lists; `key` is a word's row or an inner node's parameter set."""

    def __init__(self, trees, word_id, set_id):
        self.key, self.children, self.height = [], [], []

        def add(node):
            leaf = isinstance(node, str)
            children = [] if leaf else [add(child) for child in node[1:]]
            self.key.append(word_id(node) if leaf else set_id(node[0]))
            self.children.append(children)
            self.height.append(1 + max((self.height[c] for c in children), default=-1))
            return len(self.key) - 1

        self.roots = [add(tree) for tree in trees]
        self.words = self.height.count(0)


def gru_step(wx, h, u):
    """Both directions at once. wx: (2, rows, 3 half); h: (2, rows, half), or None at the start."""
    wr, wz, wh = wx.chunk(3, -1)
    if h is None:
        return wz.sigmoid() * wh.tanh()
    ur, uz = torch.bmm(h, u[0]).chunk(2, -1)
    candidate = torch.baddbmm(wh, h * (wr + ur).sigmoid(), u[1]).tanh()
    return torch.lerp(h, candidate, (wz + uz).sigmoid())


class Cell(torch.nn.Module):
    def __init__(self, dim):
        super().__init__()
        half = dim // 2
        self.w, self.u_gates, self.u_candidate = (
            torch.nn.Parameter(torch.randn(2, rows, columns) * 0.2)
            for rows, columns in [(dim, 3 * half), (half, 2 * half), (half, half)]
        )

    def packed(self, x, sizes, arity):
        """x: (2, sum(sizes), dim), step-major, parents sorted by falling arity."""
        h, total = None, None
        for wx in torch.bmm(x, self.w).split(sizes, 1):
            rows = wx.shape[1]
            h = gru_step(wx, None if h is None else h[:, :rows], (self.u_gates, self.u_candidate))
            total = h if total is None else total + torch.nn.functional.pad(h, (0, 0, 0, sizes[0] - rows))
        return torch.cat(total.unbind(), -1) / arity

    def forward(self, x):
        """x: (parents, arity, dim)."""
        parents, arity, _ = x.shape
        steps = x.transpose(0, 1)
        return self.packed(torch.stack([steps, steps.flip(0)]).flatten(1, 2), [parents] * arity, arity)


def by_node(forest, cells, vectors):
    def encode(node):
        if not forest.children[node]:
            return vectors[forest.key[node]]
        children = torch.stack([encode(child) for child in forest.children[node]])
        return cells[forest.key[node]](children[None])[0]

    return lambda: torch.stack([encode(root) for root in forest.roots])


def by_level(forest, cells, vectors):
    """Each level's output is cut up and handed to the levels that read it: no big buffer to copy."""

    def tensor(values):
        return torch.tensor(values, device=vectors.device)

    dim = vectors.shape[1]
    top = max(forest.height) + 1
    reader = dict.fromkeys(forest.roots, top)
    levels = [defaultdict(list) for _ in range(top)]
    for node, children in enumerate(forest.children):
        levels[forest.height[node]][forest.key[node] if children else 0].append(node)
        reader.update(dict.fromkeys(children, forest.height[node]))
    arrivals, plan = defaultdict(list), []
    for height, groups in enumerate(levels):
        row = {node: i for i, node in enumerate(arrivals[height])}
        made, jobs, gather = [], [], [[], []]
        for key, nodes in groups.items():
            nodes.sort(key=lambda node: -len(forest.children[node]))
            made += nodes
            families = [forest.children[node] for node in nodes]
            steps = [[f for f in families if len(f) > t] for t in range(len(families[0]))]
            gather[0] += [row[f[t]] for t, live in enumerate(steps) for f in live]
            gather[1] += [row[f[-1 - t]] for t, live in enumerate(steps) for f in live]
            jobs.append((key, [len(live) for live in steps], tensor([[len(f)] for f in families])))
        order = sorted(range(len(made)), key=lambda i: reader[made[i]])
        shares = defaultdict(int)
        for i in order:
            arrivals[reader[made[i]]].append(made[i])
            shares[reader[made[i]]] += 1
        picks = order if height else [forest.key[made[i]] for i in order]
        plan.append((tensor(gather), jobs, tensor(picks), shares))
    roots = tensor([arrivals[top].index(root) for root in forest.roots])

    def run():
        inbox = defaultdict(list)
        for height, (gather, jobs, picks, shares) in enumerate(plan):
            out = vectors
            if height:
                x = torch.cat(inbox.pop(height)).index_select(0, gather.flatten()).view(2, -1, dim)
                parts = x.split([sum(sizes) for _, sizes, _ in jobs], 1)
                out = torch.cat([cells[k].packed(p, s, n) for p, (k, s, n) in zip(parts, jobs, strict=True)])
            for level, share in zip(
                shares, out.index_select(0, picks).split(list(shares.values())), strict=True
            ):
                inbox[level].append(share)
        return torch.cat(inbox[top])[roots]

    return run


def by_dgl(forest, cells, vectors):
    os.environ["DGLBACKEND"] = "pytorch"
    import dgl

    edges = [(child, node) for node, children in enumerate(forest.children) for child in children]
    graph = dgl.graph(tuple(torch.tensor(edges).T))
    order = dgl.topological_nodes_generator(graph)[1:]
    graph = graph.to(vectors.device)
    order = [nodes.to(vectors.device) for nodes in order]
    words = torch.tensor([0 if c else k for k, c in zip(forest.key, forest.children, strict=True)])

    def run():
        with graph.local_scope():
            graph.ndata["h"] = vectors[words]
            graph.prop_nodes(order, dgl.function.copy_u("h", "m"), lambda n: {"h": cells[0](n.mailbox["m"])})
            return graph.ndata["h"][forest.roots]

    return run


PEERS = {"nodes": by_node, "levels": by_level, "dgl": by_dgl}
