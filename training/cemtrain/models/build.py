"""The network that a recipe names."""

from cemtrain.errors import DataError
from cemtrain.models.bpe.network import BpeClassifier
from cemtrain.models.detector.outline_guided import OutlineGuidedDetector
from cemtrain.models.detector.yolov5 import YoloV5
from cemtrain.models.network import Network
from cemtrain.models.settings import BpeSettings, DetectorSettings


def build_network(settings: DetectorSettings | BpeSettings) -> Network:
    """A network with the first weights that the settings ask for. Raises `DataError`."""
    try:
        if settings.task == "detection":
            return YoloV5(settings) if settings.is_yolo else OutlineGuidedDetector(settings)
        return BpeClassifier(settings)
    except RuntimeError as error:  # how timm reports an unknown name or unfit weights
        raise DataError(f"cannot build {settings.backbone}: {error}") from error
    except OSError as error:
        raise DataError(
            f"cannot fetch {settings.backbone}; name local `weights` in the recipe"
        ) from error
