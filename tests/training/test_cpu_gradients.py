"""The quicker routes on a CPU change no output and no gradient."""

import pytest
import timm
import torch

from cemtrain.engine.cpu_gradients import QuickGradients
from cemtrain.engine.hardware import mixed_precision


def output_and_gradients(network, pictures, context):
    with context:
        output = network(pictures)
    weights = torch.linspace(-1, 2, output.numel()).view(output.shape)
    return output, *torch.autograd.grad((output * weights).sum(), [pictures, *network.parameters()])


def test_a_whole_backbone():
    torch.manual_seed(0)
    network = timm.create_model("tf_efficientnet_b0", in_chans=1, num_classes=4).double()
    pictures = torch.randn(2, 1, 64, 40, dtype=torch.double, requires_grad=True)
    plain = output_and_gradients(network, pictures, torch.enable_grad())
    torch.testing.assert_close(output_and_gradients(network, pictures, QuickGradients()), plain)


@pytest.mark.parametrize("kernel", [3, 5, (7, 3)])
@pytest.mark.parametrize(("stride", "padding"), [(1, 1), (2, 0), (2, 2)])
def test_a_depthwise_convolution_in_the_training_precision(kernel, stride, padding):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(16, 16, kernel, stride, padding, groups=16, bias=False)
    pictures = torch.randn(3, 16, 18, 13, requires_grad=True)
    plain = output_and_gradients(layer, pictures, torch.enable_grad())
    quick = output_and_gradients(layer, pictures, mixed_precision(torch.device("cpu")))
    for own, expected in zip(quick, plain, strict=True):
        assert (own - expected).abs().max() < 0.02 * expected.abs().max()
