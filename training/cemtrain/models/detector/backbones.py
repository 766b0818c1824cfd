"""timm backbones that give feature maps at strides 8, 16 and 32."""

from typing import Any

import timm
from torch import Tensor, nn
from torch.nn import functional as F

from cemtrain.models.backbones import create_features, feature_maps, imagenet_weights
from cemtrain.models.settings import DetectorSettings

STRIDES = (8, 16, 32)


def create_backbone(settings: DetectorSettings) -> tuple[nn.Module, list[int]]:
    """The backbone, and the channels of its three maps."""
    if settings.backbone.startswith("vit_"):
        pyramid = TransformerPyramid(settings)
        return pyramid, [pyramid.transformer.embed_dim] * len(STRIDES)
    model = create_features(settings, len(settings.channels), len(STRIDES), settings.drop_path)
    return model, model.feature_info.channels()


def pyramid_of(backbone: nn.Module, pictures: Tensor) -> list[Tensor]:
    """The backbone's three maps, resized where they do not lie on the grids of `STRIDES`."""
    grids = [tuple(side // stride for side in pictures.shape[2:]) for stride in STRIDES]
    return [
        maps if maps.shape[2:] == grid else F.interpolate(maps, grid, mode="bilinear")
        for maps, grid in zip(feature_maps(backbone, pictures), grids, strict=True)
    ]


class TransformerPyramid(nn.Module):
    """A vision transformer has one stride, so three of its depths are resized to stand in."""

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__()
        patch = int(settings.backbone.partition("patch")[2].partition("_")[0] or 16)
        self.size = tuple(side // 16 * patch for side in settings.shape)
        self.transformer: Any = timm.create_model(
            settings.backbone,
            **imagenet_weights(settings),
            in_chans=len(settings.channels),
            drop_path_rate=settings.drop_path,
            img_size=self.size,
            num_classes=0,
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
