"""Fit the out-of-distribution detector: record which pictures a trained network knows."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from monai.transforms import Compose
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from custom_nets.features import captured, encoder_layers
from custom_nets.out_of_distribution import Gaussian, OutOfDistributionDetector, embedding
from thyroid_us.datasets.data_list import SPLITS, DataList
from thyroid_us.datasets.phantom import make_phantom
from thyroid_us.reading import Frame
from thyroid_us.transforms import Chain, ChangeScanner, DrawMarks, Fitd, MoveProbe, example_input
from thyroid_us.transforms.outliers import OUTLIERS
from thyroid_us.transforms.soft_labels import plain

MOST_FRAMES = 400
VARIED_PANES = 400
OUTLIER_PANES = 160
BATCH = 8
PARTS = 4
# Analysis runs in another precision. A barely trained network's features may vary less than that does.
ROUNDING = 0.02
# In multiples of the distance within which nine in ten unseen patients lie.
REACH = 1.35
PENALTY = 10.0
# In logits. Real outliers lie nearer than drawn ones, so planes move in, but stay clear of the run's own panes.
CAUTION = (3.7, 3.7, 3.7)
CLEARANCE = 18.0


@dataclass
class DetectorFit:
    """``phantoms`` generated pictures count as known too. ``inferer`` sets the precision.

    The detector reads the named ``layers``; by default the network's ``feature_layers``, or else its encoder's.
    ``caution`` has a value for each of ``OUTLIERS``. A pane is copied at most ``copies`` times for each kind of change.
    """

    data: DataList
    preprocessing: Compose
    inferer: Callable
    phantoms: int = 0
    layers: Sequence[str] | None = None
    caution: Sequence[float] = CAUTION
    copies: int = 6

    @torch.no_grad()
    def __call__(self, network: nn.Module) -> tuple[OutOfDistributionDetector, list[str]]:
        steps, device = Chain(self.preprocessing), next(network.eval().parameters()).device
        fitted = steps.index(Fitd) + 1
        (panes, patients), finish = self._panes(steps[:fitted]), steps[fitted:]
        move = MoveProbe(panes.shape[-2:], crop=(0.65, 1.05), stretch=0.6, rotate=0.15, bend=0.03)
        layers = self.layers or getattr(network, "feature_layers", None)
        layers = list(layers or encoder_layers(network, example_input(steps).to(device)))

        def embedded(chosen: Tensor, *changes: Callable[[Tensor], Tensor]) -> Tensor:
            rows = []
            for numbers in chosen.split(BATCH):
                batch = panes[numbers].to(device) / 255
                for change in changes:
                    batch = change(batch)
                batch = torch.stack([plain(finish({"image": 255 * image})["image"]) for image in batch])
                with captured(network, layers, stop=True) as stages:
                    self.inferer(batch.to(device), network)
                rows.append(embedding(stages).cpu())
            exact = torch.cat(rows)
            return exact + ROUNDING * exact.abs().mean() * torch.randn_like(exact)

        def drawn(count: int) -> Tensor:
            return torch.randperm(len(panes)).repeat(self.copies)[:count]

        vary, own, varied = (move, ChangeScanner(), DrawMarks(0.3)), torch.arange(len(panes)), drawn(VARIED_PANES)
        known = torch.cat([embedded(own), embedded(varied, *vary)])
        outliers = [embedded(drawn(round(OUTLIER_PANES * share)), *vary, kind) for kind, share in OUTLIERS]
        return fit_detector(known, len(panes), patients[torch.cat([own, varied])], outliers, self.caution), layers

    def _panes(self, fit: Chain) -> tuple[Tensor, Tensor]:
        """8-bit (N, 1, rows, columns), and a number for each one's patient. Long sweeps give only some frames."""
        items = [self.data.resolve(item) for split in SPLITS[:2] for item in self.data.stored(split)]
        frames = Counter(item["patient"] for item in items)
        weights = torch.tensor([frames[item["patient"]] ** -0.5 for item in items])
        chosen = [items[number] for number in torch.multinomial(weights, min(MOST_FRAMES, len(items))).tolist()]
        numbers = {patient: number for number, patient in enumerate(frames)}
        rows = [(own["image"], numbers[item["patient"]]) for item in chosen for own in fit(item) if own["scan"].panes]
        random = np.random.default_rng(1)
        for number in range(self.phantoms):
            spacing, echo_db = random.uniform(0.07, 0.14, 2), (None, -13, -5)[number % 3]
            phantom = make_phantom(random, (spacing[0], spacing[1]), echo_db)
            rows.append((fit({"scan": Frame(phantom.pixels)})[0]["image"], len(frames) + number))
        panes, patients = zip(*rows, strict=True)
        return torch.stack(panes), torch.tensor(patients)


def fit_detector(
    known: Tensor, unchanged: int, patients: Tensor, outliers: Sequence[Tensor], caution: Sequence[float] = CAUTION
) -> OutOfDistributionDetector:
    """The first ``unchanged`` rows of ``known`` are the run's own panes, and are always accepted."""
    gaussian, parts = Gaussian.around(known), patients.unique(return_inverse=True)[1] % PARTS
    unseen = torch.empty(len(known))
    for part in parts.unique():
        others = known[parts != part]
        unseen[parts == part] = Gaussian.around(others if len(others) else known).distance(known[parts == part])
    usual = unseen[:unchanged].quantile(0.9)
    reach = torch.maximum(REACH * usual, 1.05 * gaussian.distance(known[:unchanged]).max())

    normals, offsets = [], []
    clearance = max(1.0, CLEARANCE / math.sqrt(unchanged))  # few panes show little of their range
    for outlier, shift in zip(outliers, caution, strict=False):
        points = torch.cat([known, outlier])
        centre, scale = points.mean(0), points.std(0) + 1e-3
        regression = LogisticRegression(alpha=PENALTY, class_weight="balanced", max_iter=1000)
        regression.fit((points - centre) / scale, torch.arange(len(points)) >= len(known))
        normals.append(normal := points.new_tensor(regression.coef_[0]) / scale)
        offset = float(regression.intercept_[0]) + shift - centre @ normal
        offsets.append(torch.minimum(offset, -(known[:unchanged] @ normal).max() - clearance))
    return OutOfDistributionDetector(gaussian, reach, torch.stack(normals), torch.stack(offsets))
