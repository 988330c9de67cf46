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
    regression = LogisticRegression(
        C=INVERSE_PENALTY / (passes * features.shape[1]),
        class_weight="balanced" if balance_classes else None,
        max_iter=1000,
    ).fit(norm(features.to(trainer.state.device)).cpu(), torch.cat(labels))
    linear.weight.copy_(torch.from_numpy(regression.coef_))
    linear.bias.copy_(torch.from_numpy(regression.intercept_))
