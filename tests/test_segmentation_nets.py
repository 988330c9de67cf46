import numpy as np
import pytest
import timm
import torch
from monai.losses import DiceLoss
from torch.nn import functional as F

from custom_nets import DCNv3, DSRUNet, PartialDiceCELoss, ResNeStBlock, dcnv3_sample
from custom_nets.styles import mix_styles

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["a", "b"])
def test_dcnv3_matches_the_reference_in_outputs_and_gradients(data, name, device):
    vectors = np.load(data / f"dcnv3/{name}.npz")
    inputs = {
        key: torch.tensor(vectors[key], device=device, requires_grad=True) for key in ("values", "offsets", "weights")
    }
    output = dcnv3_sample(*inputs.values(), int(vectors["groups"]), float(vectors["offset_scale"]))
    output.backward(torch.tensor(vectors["grad_output"], device=device))
    np.testing.assert_allclose(output.detach().cpu(), vectors["output"], atol=1e-5)
    for key, tensor in inputs.items():
        np.testing.assert_allclose(tensor.grad.cpu(), vectors[f"grad_{key}"], atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_mixed_styles_lie_between_a_picture_and_its_neighbour(device):
    torch.manual_seed(0)
    pattern = torch.randn(64, 4, 60, 60, device=device)
    odd = (torch.arange(64, device=device) % 2).view(-1, 1, 1, 1)
    features = pattern * (1 + 2 * odd) + 10 * odd
    torch.testing.assert_close(mix_styles(features, 0.0), features)
    mixed = mix_styles(features, 1.0)
    share = mixed.mean((2, 3)) / 10
    torch.testing.assert_close(mixed.std((2, 3)), 1 + 2 * share, atol=0.3, rtol=0)
    assert share[::2].max() > 0.9 and share[::2].min() < 0.1
    torch.testing.assert_close(F.instance_norm(mixed), F.instance_norm(pattern), atol=1e-3, rtol=0)


def test_styles_are_mixed_in_training_only():
    torch.manual_seed(0)
    network, image = DSRUNet(style_mixing=1.0), torch.rand(4, 1, 64, 64)
    assert not torch.equal(network(image), network(image))
    assert torch.equal(network.eval()(image), network(image))


def test_dcnv3_starts_as_a_3x3_average():
    layer, x = DCNv3(8, 6), torch.randn(2, 8, 5, 7)
    values = layer.project_values(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
    expected = layer.project_output(F.avg_pool2d(values, 3, 1, 1).permute(0, 2, 3, 1))
    torch.testing.assert_close(layer(x), expected.permute(0, 3, 1, 2))


def test_resnest_block_equals_timms_with_pooling_first():
    theirs = (
        timm.create_model("resnest14d", zero_init_last=False, block_args={"radix": 2, "avd": True, "avd_first": True})
        .layer2[0]
        .eval()
    )
    ours = ResNeStBlock(256, 512, 128, stride=2).eval()
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(2, 256, 9, 12)
    torch.testing.assert_close(ours(x), theirs(x))


@pytest.mark.parametrize(("context", "deformable"), [("none", 0), ("aspp", 0), ("daspp", 2)])
def test_each_variant_keeps_any_input_size(context, deformable):
    network = DSRUNet(context=context).eval()
    assert network(torch.rand(1, 1, 50, 77)).shape == (1, 3, 50, 77)
    assert sum(isinstance(module, DCNv3) for module in network.modules()) == deformable


def test_encoder_reproduces_the_first_stage_of_resnest():
    resnest, network = timm.create_model("resnest14d", zero_init_last=False).eval(), DSRUNet().eval()
    network.load_encoder(resnest)
    x = torch.randn(1, 1, 32, 32)
    expected = resnest.forward_intermediates(x.repeat(1, 3, 1, 1), indices=[1], intermediates_only=True)[0]
    torch.testing.assert_close(network.encoder[0](network.stem(x)), expected)


def one_hot(labels):
    return F.one_hot(labels, 3).permute(0, 3, 1, 2).float()


def test_loss_with_full_labels_is_the_papers():
    logits, labels, weights = torch.randn(2, 3, 8, 8), torch.randint(3, (2, 8, 8)), [1.0, 2.0, 3.0]
    dice = DiceLoss(softmax=True, squared_pred=True, smooth_nr=1, smooth_dr=1, batch=True, reduction="sum")
    expected = F.cross_entropy(logits, labels, torch.tensor(weights)) + dice(logits, one_hot(labels))
    torch.testing.assert_close(PartialDiceCELoss(weights)(logits, one_hot(labels)), expected)


def test_the_loss_by_picture_weighs_a_small_nodule_as_a_large_one():
    labels = torch.zeros(3, 40, 40, dtype=torch.long)
    labels[0, :30, :30], labels[1, :3, :3] = 2, 2

    def added(predicted):
        losses = (PartialDiceCELoss([1.0] * 3, own, false_alarm=0.2) for own in ([], [0.0, 1.0]))
        plain, by_picture = (loss(30 * one_hot(predicted), one_hot(labels)).item() for loss in losses)
        return by_picture - plain

    assert added(labels) == pytest.approx(0, abs=1e-4)
    for missed in ([0, 1, 1], [1, 0, 1]):
        assert added(labels * torch.tensor(missed).view(3, 1, 1)) == pytest.approx(0.5, abs=1e-4)
    assert added(labels[[0, 1, 0]]) == pytest.approx(0.1, abs=0.002)


@pytest.mark.parametrize(("missing", "swapped"), [(1, [1, 0, 2]), (2, [0, 2, 1])])
def test_loss_cannot_tell_a_class_that_is_not_outlined_from_the_one_around_it(missing, swapped):
    logits, labels = torch.randn(2, 3, 8, 8), torch.randint(3, (2, 8, 8))
    target = one_hot(torch.where(labels == missing, missing - 1, labels))
    loss = PartialDiceCELoss([1.0, 1.0, 1.0])
    assert not torch.isclose(loss(logits, target), loss(logits[:, swapped], target))
    target[:, missing] = -1
    torch.testing.assert_close(loss(logits, target), loss(logits[:, swapped], target))
