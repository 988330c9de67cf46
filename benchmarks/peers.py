"""What a user could assemble from stock parts."""

import os

import cv2
import numpy as np
import segmentation_models_pytorch as smp
import torch
import torchvision
from monai import transforms
from monai.data import CacheDataset, DataLoader
from monai.engines import SupervisedTrainer
from monai.losses import DiceCELoss
from monai.networks.nets import DynUNet
from torch.fx.experimental.optimization import fuse
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from thyroid_us.bundles.acceleration import has_native_bfloat16, mix_precisions
from thyroid_us.evaluation.scores import box_dice
from thyroid_us.results import Box, components
from thyroid_us.training.steps import NativePrecisionInferer
from thyroid_us.transforms import LoadScand, LoadTruthd

SIZE = (192, 288)
SEGMENTERS = {
    "smp U-Net": lambda: smp.Unet("tu-resnet34", in_channels=1, classes=2),
    "DynUNet": lambda: DynUNet(2, 1, 2, [3] * 6, [1, 2, 2, 2, 2, 2], [2] * 5),
}


def stock_stack(device, accelerated=False):
    """One image's forward passes. ``accelerated`` folds the norms, and uses 16 bits and packed kernels as we do."""
    outliner, classifier = smp.Unet("resnet34", encoder_weights=None, classes=3), torchvision.models.resnet18()
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d)
    locator = FasterRCNN(backbone, 2, min_size=256, max_size=384, rpn_post_nms_top_n_test=100)
    halved = accelerated and (device.type == "cuda" or has_native_bfloat16())
    precision = torch.float16 if device.type == "cuda" else torch.bfloat16
    parts = []
    for network, size in ((outliner, SIZE), (locator, (256, 384)), (classifier, (224, 224))):
        network.eval()
        for parent in list(network.modules()) if accelerated else []:
            for name, block in parent.named_children():
                if isinstance(block, torchvision.models.resnet.BasicBlock | smp.base.modules.Conv2dReLU):
                    setattr(parent, name, fuse(block))
        for layer in network.modules() if halved else []:
            if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
                layer.to(precision)
        if halved:
            mix_precisions(network)
        parts.append((network.to(device, memory_format=torch.channels_last), torch.rand(1, 3, *size, device=device)))

    @torch.inference_mode()
    @torch.autocast(device.type, precision, enabled=halved)
    def run():
        for network, image in parts:
            network(image)

    return run


def yolo(device, picture, scratch):
    """YOLO11n-seg's ``predict`` at its defaults, on all our cores. Untrained, it has no masks to draw."""
    os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": str(scratch)}
    cores, opencv_threads = torch.get_num_threads(), cv2.getNumThreads()
    os.environ.setdefault("OMP_NUM_THREADS", str(cores))  # or it sets 1, which our commands would inherit
    from ultralytics import YOLO

    model = YOLO("yolo11n-seg.yaml")
    model.predict(picture, device=device, verbose=False)
    torch.set_num_threads(cores)  # it leaves one idle
    cv2.setNumThreads(opencv_threads)
    return lambda path: model.predict(path, verbose=False)


def scan_and_nodules(item):
    """The peers get our reader's scan area, as our own networks do."""
    sample = LoadTruthd()(LoadScand()(item))
    view = Box.around(sample["scan"].tissue > 0).slices
    return sample["scan"].tissue[view], sample["truth"][view] == 2


def resized(plane, size):
    return cv2.resize(plane.astype(np.float32), size[::-1], interpolation=cv2.INTER_AREA)[None]


def usual_trainer(network, items, device, size=SIZE, batch_size=16):
    """A usual MONAI pipeline: a cache, random transforms in loader workers, and our own precision."""
    keys, pairs = ("image", "label"), map(scan_and_nodules, items)
    samples = [{"image": resized(scan, size) / 255, "label": resized(truth, size).round()} for scan, truth in pairs]
    affine = {"rotate_range": 0.2, "translate_range": (15, 25), "scale_range": (0.2, 0.2), "padding_mode": "zeros"}
    augment = [
        transforms.RandAffined(keys, prob=0.8, mode=("bilinear", "nearest"), **affine),
        transforms.RandFlipd(keys, 0.5, spatial_axis=1),
        transforms.RandAdjustContrastd("image", 0.5, (0.7, 1.4)),
        transforms.RandScaleIntensityd("image", 0.25, 0.5),
    ]
    dataset, workers = (
        CacheDataset(samples, transforms.Compose(augment), progress=False),
        max(1, torch.get_num_threads() // 2),
    )
    loader = DataLoader(dataset, workers, batch_size=batch_size, shuffle=True, drop_last=True, persistent_workers=True)
    network = network.to(device, memory_format=torch.channels_last)
    optimizer, loss = torch.optim.AdamW(network.parameters(), 6e-4), DiceCELoss(to_onehot_y=True, softmax=True)
    precision = {"amp": device.type == "cuda", "inferer": NativePrecisionInferer()}
    return SupervisedTrainer(device, 10**6, loader, network, optimizer, loss, decollate=False, **precision)


@torch.no_grad()
def box_dice_of(network, scan, truth, size, device):
    """At the source's size and with mirroring, as ours. Specks are dropped, as ours are."""
    image = torch.tensor(resized(scan, size) / 255, device=device)
    plain, mirrored = network.eval()(torch.stack([image, image.flip(-1)])).softmax(1)[:, 1].cpu()
    found = components(cv2.resize((plain + mirrored.flip(-1)).numpy(), truth.shape[::-1]) > 1)
    boxes = [Box.around(part) for part in found if part.mean() >= 0.001]
    return box_dice(boxes, map(Box.around, components(truth)), truth.shape)
