"""Adversarial domain generalization (arXiv:2005.11406), for any PyTorch model.

A discriminator tries to tell the domain from a feature, and the network learns to hide it. The
paper's labels are verbs and its domains are objects, and the arguments are named so::

    adg = CADGJSD(channels=256, counts=counts)  # (verbs, objects) training counts
    optimizer = torch.optim.Adam([*model.parameters(), *adg.parameters()])
    loss = task_loss + adg(features, verbs, objects)  # (S, 256), (S,), (S,)
"""

from mmhoi.adg.adversary import Adversary
from mmhoi.adg.jsd import CADGJSD
from mmhoi.adg.kld import ADGKLD, CADGKLD, DeepC

__all__ = ["ADGKLD", "CADGJSD", "CADGKLD", "Adversary", "DeepC"]
