import numpy as np
import pytest

import herogeo
from herogeo.hero.classifier import _mix


def test_the_mix_follows_the_validation_part_only_as_far_as_its_size_allows():
    generator = np.random.default_rng(0)
    gold = generator.integers(2, size=20_000)
    # True log odds, for unit normals that are two apart, and a half apart.
    strong, weak = (np.outer(generator.normal(gap * (gold - 0.5)), [-gap / 2, gap / 2]) for gap in (2, 0.5))
    assert _mix(gold, weak, strong, 0, 0.25) == pytest.approx((0.25, 0.25 * strong.std() / weak.std()), 1e-3)
    assert _mix(gold, strong, 0 * weak, 0, 0.25)[1] == pytest.approx(0.25 / (2 * strong.std()), 1e-3)
    assert _mix(gold, 7 * strong, weak, len(gold), 0.25) == pytest.approx((0.9, 0.9 / 7), 0.05)
    assert _mix(gold, weak, strong, len(gold), 0.25)[0] == 0.1


def test_contextual_leaves_take_fewer_epochs_and_tokens_unless_told():
    fewer = herogeo.recipe(leaves="an/encoder", pretrained=False)
    assert (fewer.epochs, fewer.min_steps) == (2, herogeo.recipe(pretrained=False).min_steps)
    assert fewer.leaf_tokens == 256 and herogeo.recipe(leaves="an/encoder", leaf_tokens=0).leaf_tokens == 0
    assert herogeo.recipe(leaves="an/encoder", epochs=4).epochs == 4
    assert herogeo.recipe("paper", leaves="an/encoder").epochs == herogeo.recipe("paper").epochs
