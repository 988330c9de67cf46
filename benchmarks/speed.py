"""Time `analyze`, from decoding to the written report, beside the forward passes alone of a stock stack.

pip install ".[bench]"; python benchmarks/speed.py FOLDER_OF_STILLS
"""

import statistics
import sys
import tempfile
import time

import segmentation_models_pytorch as smp
import torch
import torchvision
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

import thyroid_us

ROUNDS = 3
STOCK_IMAGES = 20


def stock_stack():
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    locator = FasterRCNN(backbone, 2, min_size=256, max_size=384, rpn_post_nms_top_n_test=100)
    sizes = {smp.Unet("resnet34", encoder_weights=None, classes=3): (192, 288), locator: (256, 384)}
    sizes[torchvision.models.resnet18(num_classes=1)] = (224, 224)
    parts = [(net.eval().to(memory_format=torch.channels_last), torch.rand(1, 3, *size)) for net, size in sizes.items()]

    @torch.inference_mode()
    def run():
        for _ in range(STOCK_IMAGES):
            for network, image in parts:
                network(image)
        return STOCK_IMAGES

    return run


def ours():
    with tempfile.TemporaryDirectory() as output:
        return len(thyroid_us.analyze(sys.argv[1], output, device="cpu").images)


def milliseconds_per_image(run):
    start = time.perf_counter()
    images = run()
    return 1000 * (time.perf_counter() - start) / images


if __name__ == "__main__":
    for name, run in {"stock stack, forward passes": stock_stack(), "thyroid_us.analyze": ours}.items():
        _, *times = (milliseconds_per_image(run) for _ in range(1 + ROUNDS))
        print(f"{name}: {statistics.median(times):.0f} ms per image ({min(times):.0f} to {max(times):.0f})")
