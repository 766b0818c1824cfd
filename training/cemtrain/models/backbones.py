"""Any timm model as a backbone that gives feature maps."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
from torch import Tensor

from cemtrain.errors import DataError
from cemtrain.models.settings import NetworkSettings

# A backbone has no classifier, so timm would warn of that part of the ImageNet weights.
logging.getLogger(timm.models.load_pretrained.__module__).addFilter(
    lambda record: not record.getMessage().startswith("Unexpected keys")
)


def create_features(
    settings: NetworkSettings, channels: int, stages: int, drop_path: float = 0
) -> Any:
    """The backbone of `settings`, cut to give the maps of its last `stages`."""
    arguments = imagenet_weights(settings)
    arguments |= {"in_chans": channels, "features_only": True}
    arguments["out_indices"] = tuple(range(-stages, 0))
    known = timm.models.get_pretrained_cfg(settings.backbone.partition(".")[0])
    if known and known.fixed_input_size:  # a transformer, which is built for one size
        arguments["img_size"] = settings.shape
    if drop_path:
        try:
            return timm.create_model(settings.backbone, **arguments, drop_path_rate=drop_path)
        except TypeError:  # DenseNet and VGG have no residual paths to drop
            pass
    return timm.create_model(settings.backbone, **arguments)


def feature_maps(backbone: Any, pictures: Tensor) -> Sequence[Tensor]:
    """The maps by image, channel, row and column. Swin itself puts the channel last."""
    maps = backbone(pictures)
    if getattr(backbone, "output_fmt", None) == "NHWC":
        return [each.permute(0, 3, 1, 2) for each in maps]
    return maps


def imagenet_weights(settings: NetworkSettings) -> dict[str, Any]:
    """The arguments of `timm.create_model` that say where its first weights come from."""
    if not (settings.pretrained and settings.weights):
        return {"pretrained": settings.pretrained}
    given = Path(settings.weights).expanduser()
    places = given, given / "model.safetensors", given / settings.backbone / "model.safetensors"
    if not (file := next(filter(Path.is_file, places), None)):
        raise DataError(f"no weights at {' or '.join(map(str, places))}")
    return {"pretrained": True, "pretrained_cfg_overlay": {"file": str(file)}}
