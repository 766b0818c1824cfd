"""The network that a recipe names."""

from pickle import UnpicklingError

import torch
from safetensors import SafetensorError

from cemtrain.errors import DataError
from cemtrain.models.bpe.network import BpeClassifier
from cemtrain.models.detector.outline_guided import OutlineGuidedDetector
from cemtrain.models.detector.yolov5 import YoloV5
from cemtrain.models.network import Network
from cemtrain.models.settings import BpeSettings, DetectorSettings

# How timm reports an unknown name, unfit weights, or a model without such feature maps.
UNFIT_BACKBONE = (RuntimeError, TypeError, ValueError, LookupError, AssertionError)


def build_network(settings: DetectorSettings | BpeSettings) -> Network:
    """A network with the first weights that the settings ask for. Raises `DataError`."""
    try:
        if settings.task == "detection":
            return YoloV5(settings) if settings.is_yolo else OutlineGuidedDetector(settings)
        return BpeClassifier(settings)
    except UNFIT_BACKBONE as error:
        raise DataError(f"cannot build {settings.backbone}: {error}") from error
    except (SafetensorError, UnpicklingError, EOFError) as error:
        raise DataError(f"the weights of {settings.backbone} are damaged, or no weights") from error
    except OSError as error:
        raise DataError(
            f"cannot fetch {settings.backbone}; name local `weights` in the recipe"
        ) from error


@torch.no_grad()
def tried_network(settings: DetectorSettings | BpeSettings) -> Network:
    """`build_network`, which also raises `DataError` if the backbone cannot take the shape."""
    network = build_network(settings)
    try:
        network.eval()(torch.zeros(1, len(settings.channels), *settings.shape))
    except UNFIT_BACKBONE as error:
        raise DataError(
            f"{settings.backbone} cannot take the shape {list(settings.shape)}: {error}"
        ) from error
    return network.train()
