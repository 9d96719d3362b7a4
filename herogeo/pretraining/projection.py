"""The last step of pretraining: what the wide readout counts, and the matrices that project its features."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from herogeo.engines.threads import map_in_threads
from herogeo.hero.batches import NumberedTrees, TreeBatch
from herogeo.hero.counting import keys_in
from herogeo.hero.tree_network import HeroNetwork
from herogeo.hero.wide_readout import WideReadout

#: The widths of the embedding's blocks, from the network and from the counts. A small corpus gives fewer.
WIDTHS = (512, 256)
_PASSAGES, _MOST_COUNTED = 20_000, 8000
#: With a larger share of an inner node's features above zero, it is quicker to compute them all.
_DENSE_SHARE = 0.1
#: A direction is divided by this power of its standard deviation: 0 would keep the variances, 1 whiten them.
_WHITENING = 0.4
#: Each feature is first divided by this power of its own, in the two blocks. Rare words are mostly noise.
_STANDARDISING = (1.0, 0.3)


@torch.no_grad()
def fitted_readout(network: HeroNetwork, passages: NumberedTrees, seed: int) -> WideReadout:
    """The network's readout, with both blocks projected on their principal directions in these passages."""
    trained, random = network.eval().readout, np.random.default_rng(seed)
    assert trained is not None
    features, labels = trained.settings["features"], trained.settings["labels"]
    sample = np.sort(random.permutation(len(passages.sizes))[:_PASSAGES])

    def batches() -> Iterator[TreeBatch]:
        return map(passages.batch, network.passes(passages, sample))

    def read(batch: TreeBatch) -> tuple[np.ndarray, np.ndarray]:
        keys, _ = keys_in(batch, network.counted_nodes(batch), labels)
        return trained.roots(*trained.sums(network.encoded(batch), batch.spans())).numpy(force=True), keys

    roots, keys = map(np.concatenate, zip(*map_in_threads(read, batches()), strict=True))
    keys, counts = np.unique(keys, return_counts=True)
    counted = np.sort(keys[np.argsort(-counts, kind="stable")[:_MOST_COUNTED]]).tolist()
    widths = [
        min(width, len(sample) - 1, most)
        for width, most in zip(WIDTHS, (roots.shape[1], len(counted)), strict=True)
    ]
    first = network.encoded(next(batches()))
    dense = bool((trained.of_nodes.of_each(first.table[first.inner_rows]) > 0).float().mean() > _DENSE_SHARE)
    readout = WideReadout(network.recipe.dim, features, widths, labels, counted, dense)
    readout.of_words.load_state_dict(trained.of_words.state_dict())
    readout.of_nodes.load_state_dict(trained.of_nodes.state_dict())

    def shares(batch: TreeBatch) -> sparse.csr_array:
        arrays = readout.shares(batch, network.counted_nodes(batch), batch.spans())
        return sparse.csr_array(arrays, (len(batch.edges) - 1, len(counted)))

    blocks = roots, sparse.vstack(list(map(shares, batches()))).toarray()
    # A short passage's features are noisy, so passages count by their size.
    weights = passages.sizes[sample] / passages.sizes[sample].sum()
    of_network, (centre, projection) = (
        _principal_directions(*block, weights.astype(np.float32), random)
        for block in zip(blocks, widths, _STANDARDISING, strict=True)
    )
    readout.network_centre[:], readout.network_projection[:] = of_network
    readout.count_offset[:], readout.count_projection[:] = centre @ projection, projection
    return readout


def _principal_directions(
    rows: np.ndarray, width: int, standardising: float, weights: np.ndarray, random: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """The rows' mean, and a matrix that takes centred rows to `width` columns of about unit variance.

    The directions are rotated at random, so that a user who standardises the columns does not whiten them.
    `rows` is overwritten.
    """
    centre = weights @ rows
    rows -= centre
    rows *= np.sqrt(weights)[:, None]
    spreads = np.sqrt(np.einsum("ij,ij->j", rows, rows))
    divisors = (spreads + 0.1 * spreads.mean() + 1e-9) ** standardising
    rows /= divisors
    _, deviations, directions = randomized_svd(rows, width, n_iter=2, random_state=random.integers(2**31))
    scales = (deviations + 1e-3 * deviations[0] + 1e-9) ** -_WHITENING
    scales /= np.sqrt(np.mean((deviations * scales) ** 2)) or 1
    rotation, _ = np.linalg.qr(random.normal(size=(width, width)))
    return torch.from_numpy(centre), torch.from_numpy(((directions / divisors).T * scales) @ rotation).float()
