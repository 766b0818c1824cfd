"""timm backbones that give feature maps at strides 8, 16 and 32."""

from typing import Any

import timm
from torch import Tensor, nn
from torch.nn import functional as F

from cemtrain.models.network import imagenet_weights
from cemtrain.models.settings import DetectorSettings


def create_backbone(settings: DetectorSettings) -> tuple[nn.Module, list[int]]:
    """The backbone, and the channels of its three maps."""
    arguments = imagenet_weights(settings)
    arguments |= {"in_chans": len(settings.channels), "drop_path_rate": settings.drop_path}
    if settings.backbone.startswith("vit_"):
        pyramid = TransformerPyramid(settings, arguments)
        return pyramid, [pyramid.transformer.embed_dim] * 3
    model: Any = timm.create_model(
        settings.backbone, **arguments, features_only=True, out_indices=(-3, -2, -1)
    )
    return model, model.feature_info.channels()


class TransformerPyramid(nn.Module):
    """A vision transformer has one stride, so three of its depths are resized to stand in."""

    def __init__(self, settings: DetectorSettings, arguments: dict[str, Any]) -> None:
        super().__init__()
        patch = int(settings.backbone.partition("patch")[2].partition("_")[0] or 16)
        self.size = tuple(side // 16 * patch for side in settings.shape)
        self.transformer: Any = timm.create_model(
            settings.backbone, **arguments, img_size=self.size, num_classes=0
        )

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """Maps at strides 8, 16 and 32."""
        depth = len(self.transformer.blocks)
        early, later, last = self.transformer.forward_intermediates(
            F.interpolate(pictures, self.size, mode="bilinear"),
            indices=[depth // 3 - 1, 3 * depth // 4 - 1, depth - 1],
            norm=True,
            intermediates_only=True,
        )
        fine = F.interpolate(early, scale_factor=2, mode="bilinear")
        return [fine, (later + last) / 2, F.avg_pool2d(last, 2)]
