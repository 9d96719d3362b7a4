"""The tree network: word vectors, the tree encoder, a readout and a linear classifier."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.arrays import slices_within_budget
from data_pipeline.documents import Documents
from data_pipeline.tree import NodeType, Tree
from herogeo.engines.interface import NodeVectors, to_device
from herogeo.engines.threads import map_in_threads, thread_count
from herogeo.hero import fine_tuning, narrow_readouts
from herogeo.hero.batches import NumberedTrees, TreeBatch, ablated, edu_edges, kept_nodes
from herogeo.hero.wide_readout import Encoded, WideReadout
from herogeo.learning.method import Task
from herogeo.learning.minibatch import Network
from herogeo.nn.context import ContextLayer
from herogeo.nn.encoder import HeroEncoder
from herogeo.nn.hub import fastest_dtype
from herogeo.nn.pooling import project
from herogeo.nn.word_vectors import WordVectors
from herogeo.recipes import Recipe

#: A word is met seldom, and so learns faster than the rest. A label's own difference would overfit first.
_WORD_LR_SCALE, _DIFFERENCE_LR_SCALE = 4.0, 0.1
#: Without gradients, a batch may be as large as this many passes.
_MOST_PASSES = 5


class HeroNetwork(Network):
    """From a `TreeBatch` to embeddings, and to logits if there are any `classes`.

    `context` and `readout` are the settings of a `ContextLayer` and of a `WideReadout`, where it has those.
    """

    pass_size = 60_000

    def __init__(
        self,
        recipe: Recipe,
        lexicon: dict[str, Any],
        labels: list[str],
        classes: int,
        context: dict[str, Any] | None = None,
        readout: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(
            recipe, lexicon=lexicon, labels=labels, classes=classes, context=context, readout=readout
        )
        self.words = WordVectors(recipe, lexicon)
        self.context = ContextLayer(recipe, **context) if context else None
        self.encoder = HeroEncoder(
            recipe.dim,
            recipe.variant,
            labels,
            aggregator=recipe.aggregator,
            share_weights=recipe.share_weights,
        )
        self.readout = WideReadout(recipe.dim, **readout) if readout else None
        self.classifier: Any = nn.Linear(self.dim, classes) if classes else None

    @property
    def dim(self) -> int:
        """The width of an embedding."""
        return self.readout.dim if self.readout else self.recipe.dim

    @classmethod
    def untrained(cls, task: Task) -> Self:
        start = cast("HeroNetwork | None", task.start and task.start.method)
        network = cls.for_trees(task.recipe, task.train.parsed_trees(), len(task.classes), start, task.device)
        network.encoder.engine = task.engine
        if start and task.start and (task.start.classes, start.dim) == (task.classes, network.dim):
            network.classifier = deepcopy(start.classifier)
        elif network.readout:
            network.needs_warm_start = True
        return network

    @classmethod
    def for_trees(
        cls, recipe: Recipe, trees: Iterable[Tree], classes: int, start: "HeroNetwork | None", device: str
    ) -> Self:
        """A network with rows for these trees' words and labels, and with `start`'s weights if given."""
        found = set[str]()

        def noting_labels() -> Iterator[Tree]:
            for tree in trees:
                found.update(tree.node_label.tolist())
                yield tree

        once = noting_labels()
        words = WordVectors.pretrained(recipe, once, start.words if start else None)
        for _ in once:  # Fixed word vectors need not read every tree.
            pass
        context = None
        if start and start.context:
            context = ContextLayer(recipe, **start.context.settings)
            context.load_state_dict(start.context.state_dict())
        elif recipe.leaves:
            context = ContextLayer.fitted(recipe, cast(Sequence[Tree], trees), device)
            if start:  # A random projection would drown the word vectors that were learned without it.
                nn.init.zeros_(context.projection.weight)
        readout = start.readout if start and recipe.readout == "wide" else None
        # The readout counts labels by number, so those that it knows keep theirs.
        known = start.encoder.labels[: readout.settings["labels"]] if start and readout else []
        labels = known + sorted(found - {"", *known})
        of_context = context.settings if context else None
        of_readout = (
            readout.renumbered(words.lexicon.rows_of(start.words.lexicon)) if start and readout else None
        )
        network = cls(recipe, words.lexicon.settings, labels, classes, of_context, of_readout)
        network.words, network.context = words, context
        if start:
            network.encoder.start_from(start.encoder)
        if network.readout and readout:
            network.readout.load_state_dict(readout.state_dict())
        return network

    def examples(self, documents: Documents) -> NumberedTrees:
        return self._numbered(documents.parsed_trees())

    def batches(self, trees: Sequence[Tree]) -> Iterator[TreeBatch]:
        """The trees in order, in batches for inference."""
        numbered = self._numbered(trees)
        return self._batches(numbered, np.arange(len(numbered.sizes)))

    def forward(self, batch: TreeBatch) -> Tensor:
        """(trees, classes): the logits."""
        return project(self.embed(batch), self.classifier.weight.T) + self.classifier.bias

    def embed(self, batch: TreeBatch) -> Tensor:
        """(trees, dim): the documents' embeddings."""
        if self.readout:
            return self._embed_spans(batch, batch.spans())
        batch = ablated(batch, self.recipe.ablate)
        return narrow_readouts.read_out(self.recipe, batch, self.nodes(batch))

    def embed_edus(self, batch: TreeBatch) -> Tensor:
        """(EDUs, dim). With a wide readout an EDU is embedded as a document is, and otherwise as a node."""
        edus = np.flatnonzero(batch.node_type == NodeType.EDU)
        if self.readout:
            return self._embed_spans(batch, np.stack([edu_edges(batch.node_type)[:-1], edus + 1], 1))
        return self.nodes(batch).of(edus)

    def nodes(self, batch: TreeBatch) -> NodeVectors:
        """Every node's vector, of the recipe's width."""
        return self.encode(batch, self.leaves(batch))

    def leaves(self, batch: TreeBatch) -> Tensor:
        """(bags, the recipe's width): the word vectors, with any contextual ones added."""
        leaves = self.words(batch.bags)
        if self.context:
            added = self.context(batch.context)
            leaves = leaves + functional.pad(added, (0, 0, len(leaves) - len(added), 0))
        if self.training and self.recipe.word_dropout:
            # The mask is drawn on the host, so that a seed gives the same one on any device.
            kept = functional.dropout(torch.ones(len(leaves), 1), self.recipe.word_dropout)
            leaves = leaves * to_device(kept, leaves.device)
        return leaves

    def encode(self, batch: TreeBatch, leaves: Tensor) -> NodeVectors:
        """Every node's vector, from these leaves."""
        arrays = batch.leaf, batch.parent, batch.node_type, batch.label_id
        return self.encoder.encode(leaves, *arrays, self._may_round)

    def encoded(self, batch: TreeBatch) -> Encoded:
        """What a wide readout reads of the batch."""
        layer, words = self.recipe.ablate, self.leaves(batch)
        kept = self.counted_nodes(batch)
        if layer == "both":
            return Encoded(
                batch, words, kept, np.flatnonzero(kept), words[:0], words.new_zeros(0, dtype=torch.int64)
            )
        rest = ablated(batch, layer)
        nodes = self.encode(rest, self.leaves(rest) if layer == "syntax" else words)
        is_inner = batch.node_type >= NodeType.PHRASE
        rows = nodes.row[to_device(np.flatnonzero(is_inner[kept]), words.device)]
        return Encoded(batch, words, kept, np.flatnonzero(is_inner & kept), nodes.table, rows)

    def counted_nodes(self, batch: TreeBatch) -> np.ndarray:
        """(nodes,) bool: those of which a wide readout may read more than their words."""
        return kept_nodes(batch, self.recipe.ablate) & (self.recipe.ablate != "both")

    def rounding(self) -> torch.autocast:
        """Within this, a training step takes its large products in bfloat16 if the recipe and CPU allow."""
        device = str(self.words.weight.device)
        return torch.autocast("cpu", enabled=self._may_round and fastest_dtype(device) == torch.bfloat16)

    def loss(self, batch: TreeBatch, gold: Tensor, weights: Tensor) -> Tensor:
        if self.readout:
            spans = fine_tuning.passage_spans(batch)
            logits = self.classifier(self._embed_spans(batch, spans))
            return fine_tuning.loss_of_passages(batch, spans, logits, gold, weights)
        if self.recipe.readout != "units":
            return super().loss(batch, gold, weights)
        batch = ablated(batch, self.recipe.ablate)
        return narrow_readouts.loss_of_units(
            self.recipe, batch, self.nodes(batch), self.classifier, gold, weights
        )

    @torch.no_grad()
    def warm_start(self, examples: Any, gold: np.ndarray, weights: np.ndarray) -> None:
        """Start the classifier as a linear probe of the pretrained embeddings."""
        members = fine_tuning.probe_sample(gold, self.recipe.seed)
        batches = self.eval()._batches(examples, members)
        embeddings = torch.cat(map_in_threads(self.embed, batches)).numpy(force=True)
        self.classifier.load_state_dict(fine_tuning.probe(embeddings, gold[members], weights[members]))

    def prepare(self, batch: TreeBatch) -> None:
        if self.recipe.ablate == "none":
            self.encoder.schedule_ahead(batch.leaf, batch.parent, batch.node_type, batch.label_id)

    def lr_scale(self, name: str) -> float:
        if name.startswith("encoder.") and self.encoder.is_difference(name.removeprefix("encoder.")):
            return _DIFFERENCE_LR_SCALE
        return _WORD_LR_SCALE if name.startswith("words.") else 1.0

    @torch.no_grad()
    def logits(self, examples: Any) -> np.ndarray:
        batches = self.eval()._batches(examples, np.arange(len(examples.sizes)))
        return torch.cat(map_in_threads(self, batches)).numpy(force=True)

    @property
    def _may_round(self) -> bool:
        """Answers stay in float32, so that no machine changes them."""
        return self.training and self.recipe.bfloat16

    def _embed_spans(self, batch: TreeBatch, spans: np.ndarray) -> Tensor:
        assert self.readout is not None
        encoded = self.encoded(batch)
        if not self._may_round:
            return self.readout(encoded, spans)
        with self.rounding():
            return self.readout(encoded, spans)

    def _batches(self, examples: NumberedTrees, members: np.ndarray) -> Iterator[TreeBatch]:
        """Batches for inference. Large ones share more words and subtrees, but every thread needs a few."""
        sizes, threads = examples.sizes[members], thread_count()
        share = sizes.sum() // (4 * threads if threads > 1 else 1)
        budget = np.clip(share, self.pass_size, _MOST_PASSES * self.pass_size)
        return (examples.batch(members[part]) for part in slices_within_budget(sizes.tolist(), budget))

    def _numbered(self, trees: Sequence[Tree]) -> NumberedTrees:
        files = list(self.context.files(trees)) if self.context else []
        return NumberedTrees(trees, self.words.lexicon, self.encoder.label_ids, files)
