"""Fit a head by logistic regression before fine-tuning.

A random head's gradients would wear down pretrained features, and a few hundred steps do not make up for it.
"""

from typing import Any

import torch
from monai.data import DataLoader
from sklearn.linear_model import LogisticRegression

PASSES = 4
MOST_SAMPLES = 4000
INVERSE_PENALTY = 8.0


@torch.no_grad()
def fit_head(trainer: Any, head: str, balance_classes: bool) -> None:
    """Set the standardisation and weights of ``head`` from augmented passes over the trainer's data."""
    classifier, dataset = trainer.network.eval(), trainer.data_loader.dataset
    rows, labels, passes = [], [], max(1, min(PASSES, MOST_SAMPLES // len(dataset)))
    for _ in range(passes):
        for batch in DataLoader(dataset, batch_size=trainer.data_loader.batch_size):
            crop, positive, others, _ = trainer.prepare_batch(batch, trainer.state.device)
            rows.append(trainer.inferer(crop, classifier.features, *others)[0].cpu())
            labels.append(positive.cpu())
    features = torch.cat(rows)
    norm, linear = classifier.head_layers(head)
    norm.running_mean.copy_(features.mean(0))
    norm.running_var.copy_(features.var(0))
    # The joint head averages a fit to each part. In one fit, the branch that has learned the training set by
    # heart would leave nothing for the other branch or the aspect ratio.
    parts = norm(features.to(trainer.state.device)).cpu().split(classifier.part_widths[head], dim=1)
    weighting, share = "balanced" if balance_classes else None, 1 / min(2, len(parts))
    fits = [
        LogisticRegression(C=INVERSE_PENALTY / (passes * part.shape[1]), class_weight=weighting).fit(part, torch.cat(labels))
        for part in parts
    ]
    linear.weight.copy_(share * torch.cat([torch.from_numpy(fit.coef_) for fit in fits], dim=1))
    linear.bias.fill_(share * sum(fit.intercept_[0] for fit in fits))
