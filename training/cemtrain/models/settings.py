"""The keys of a recipe that say what a network is and what it learns."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, NonNegativeFloat, model_validator

from cemnode.analysis.manifest import Fraction
from cemnode.settings_file import Strict
from cemtrain.data.augmentation.settings import Augmentation
from cemtrain.data.dataset import Case
from cemtrain.data.samples import NetworkInput, Side

YoloSize = Literal["yolov5n", "yolov5s", "yolov5m", "yolov5l", "yolov5x"]
YOLO_BACKBONES = get_args(YoloSize)

GridSide = Annotated[Side, Field(multiple_of=32)]
Grey = Annotated[int, Field(ge=0, le=255)]


class NetworkSettings(NetworkInput):
    """What both tasks have."""

    backbone: str  # a timm model name; for a detector also one of YOLO_BACKBONES
    pretrained: bool = True
    weights: str | None = None  # a local file or folder of pretrained weights
    augmentation: Augmentation = Augmentation()

    @property
    def interface(self) -> object:
        """Equal for networks that can stand in for each other."""
        return type(self), self.input_geometry, self.channels, self.intensity

    @property
    def architecture(self) -> object:
        """Equal for networks that can take each other's weights."""
        return self.backbone

    def learns_from(self, case: Case) -> bool:
        """Whether training would draw the case, and use its labels."""
        return self.takes(case) and not case.is_refused


class DetectorLoss(Strict):
    """The weights of the terms that may be added to the map and box losses."""

    per_lesion: NonNegativeFloat = 0  # each cancer must be found, however small
    breast: NonNegativeFloat = 0  # two views together must tell the breast's pathology
    descriptors: NonNegativeFloat = 0  # the radiologists' description of the largest lesion


class DetectorSettings(NetworkSettings):
    """A lesion detector."""

    task: Literal["detection"]
    shape: tuple[GridSide, GridSide]
    # Over a timm backbone: this YOLOv5's neck and head, in the place of the outline-guided ones.
    head: YoloSize | None = Field(default=None, exclude_if=lambda head: head is None)
    box_loss: Literal["ciou", "diou"] = "ciou"
    drop_path: NonNegativeFloat = 0.1
    loss: DetectorLoss = DetectorLoss()

    @property
    def is_yolo(self) -> bool:
        """Whether the network is Ultralytics' and not the outline-guided one."""
        return self.head is not None or self.backbone in YOLO_BACKBONES

    @property
    def architecture(self) -> object:
        return self.backbone, self.head

    def takes(self, case: Case) -> bool:
        return case.pathology is not None and super().takes(case)

    def learns_from(self, case: Case) -> bool:
        """Only the breast loss can use a lesion that has no box."""
        return super().learns_from(case) and (case.is_located or self.loss.breast > 0)

    @model_validator(mode="after")
    def _uses_all_settings(self) -> Self:
        if self.augmentation.amplify or self.augmentation.gland:
            raise ValueError("amplify and gland are for BPE recipes only")
        if self.head and self.backbone in YOLO_BACKBONES:
            raise ValueError(f"{self.backbone} has its own head; head goes with a timm backbone")
        if self.is_yolo and self.loss != DetectorLoss():
            raise ValueError("YOLOv5 has its own loss, and takes no loss table")
        return self


class BpeLoss(Strict):
    """The weight of each term. The first three are those of Ripaud et al."""

    cross_entropy: NonNegativeFloat = 0  # with the consensus
    distance_mse: NonNegativeFloat = 0
    kl: NonNegativeFloat = 0  # from the distribution of the readings
    earth_mover: NonNegativeFloat = 0
    steadiness: NonNegativeFloat = 0  # lesions, artefacts and dose must leave the scores alone


class BpeSettings(NetworkSettings):
    """A BPE classifier."""

    task: Literal["bpe"]
    threshold: tuple[Grey, Grey] = (0, 255)  # REC is clipped to these grey levels
    loss: BpeLoss = BpeLoss(kl=1, earth_mover=1)
    class_balance: Fraction = 0.4  # 1 weighs all grades the same, 0 all images
    malignant_weight: Fraction = 1  # of images whose readings a cancer may have raised

    def learns_from(self, case: Case) -> bool:
        is_drawn = case.pathology != "malignant" or self.malignant_weight > 0
        return super().learns_from(case) and bool(case.bpe_readings) and is_drawn

    @model_validator(mode="after")
    def _can_learn(self) -> Self:
        if self.threshold[0] >= self.threshold[1]:
            raise ValueError("threshold must be a lower and a higher grey level")
        if not any(self.loss.model_dump(exclude={"steadiness"}).values()):
            raise ValueError("loss needs a term that looks at the readings")
        if self.augmentation.further_foci:
            raise ValueError("further_foci is for detector recipes only")
        return self
