"""The loop of pretraining: Adam over batches of passages, with checkpoints."""

import logging
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from data_pipeline.errors import InputError
from data_pipeline.jobs.progress import progress_bar
from herogeo.hero.batches import NumberedTrees
from herogeo.hero.tree_network import HeroNetwork
from herogeo.learning.adam import Adam
from herogeo.learning.checkpoints import Checkpoint
from herogeo.learning.records import Records
from herogeo.pretraining.objectives import Objectives
from herogeo.pretraining.settings import Pretraining

log = logging.getLogger(__name__)
_WARM_UP_STEPS = 50
#: The heads that read all of the wide features learn at this share of the rate.
_HEAD_LR_SCALE = 0.2
#: The teacher's vectors are standardised by about this many passages.
_SAMPLE_PASSAGES = 3000


class Material(NamedTuple):
    """What is learned from, with a row or record for each passage."""

    passages: NumberedTrees
    taught: Records | None  #: the teacher's vectors of its EDUs
    groups: np.ndarray  #: (passages, columns)


def fit_encoder(
    network: HeroNetwork, material: Material, plan: Pretraining, file: Path, shown: bool
) -> list[float]:
    """Train the network, and return each epoch's mean loss."""
    passages, taught, groups = material
    count, device = len(passages.sizes), network.words.weight.device

    def vectors(members: np.ndarray) -> np.ndarray | None:
        return taught.read(members)[0]["vector"] if taught else None

    assert network.readout is not None
    sample = vectors(np.arange(0, count, count // _SAMPLE_PASSAGES + 1))
    objectives = Objectives(len(network.readout.network_centre), sample, groups.max(0) + 1).to(device)
    heads = dict(objectives.named_parameters("heads"))
    adam = Adam(
        dict(network.named_parameters()) | heads,
        network.recipe.clip,
        lambda name: (
            _HEAD_LR_SCALE if name.startswith(("heads.student", "heads.summary")) else network.lr_scale(name)
        ),
    )
    losses, epoch_steps = torch.zeros(plan.epochs, device=device), math.ceil(count / plan.batch_size)
    state = {"network": network.state_dict(), "heads": objectives.state_dict(), "adam": adam.state}
    checkpoint = Checkpoint(file, state | {"epochs": {"losses": losses}})
    first, steps = checkpoint.restore().get("step", 0), plan.epochs * epoch_steps
    network.train()
    with progress_bar(shown) as progress:
        for step in progress.track(range(first, steps), steps, completed=first, description="pretraining"):
            epoch, place = divmod(step, epoch_steps)
            if step == first or not place:
                order = np.random.default_rng([plan.seed, epoch]).permutation(count)
            members = order[place * plan.batch_size :][: plan.batch_size]
            loss = objectives.loss(network, passages.batch(members), vectors(members), groups[members])
            loss.backward()
            adam.step(plan.lr * min(1 - step / steps, (step + 1) / _WARM_UP_STEPS))
            losses[epoch] += loss.detach() / epoch_steps
            if place == epoch_steps - 1:
                if not losses[epoch].isfinite():
                    raise InputError(f"the loss became NaN in epoch {epoch + 1}. Try a lower --lr.")
                log.info("epoch %d: loss %.4f", epoch + 1, losses[epoch])
            if checkpoint.is_due():
                checkpoint.save({"step": step + 1})
    return losses.tolist()
