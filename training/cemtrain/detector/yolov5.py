"""The network of Jailin et al. 2023, as Ultralytics ships it today: with the anchor-free head."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from torch import Tensor
from ultralytics.nn.modules import Detect
from ultralytics.nn.tasks import DetectionModel, load_checkpoint

from cemtrain.detector.yolo import CLASSES, HeadOutput, YoloDetector, decode
from cemtrain.errors import DataError
from cemtrain.recipe import DetectorRecipe
from cemtrain.samples import Sample

SIZES = tuple(f"yolov5{size}" for size in "nsmlx")


class YoloV5(YoloDetector):
    def __init__(self, recipe: DetectorRecipe) -> None:
        super().__init__(recipe)
        model = DetectionModel(
            f"{recipe.backbone}.yaml", len(recipe.channels), len(CLASSES), verbose=False
        )
        if recipe.pretrained:
            # Given a name that is no file, Ultralytics would download it.
            if not (recipe.weights and (path := Path(recipe.weights).resolve()).is_file()):
                raise DataError(
                    f"set weights to a {recipe.backbone}u.pt file on disk, or pretrained to false"
                )
            model.load(load_checkpoint(path)[0], verbose=False)
        self.backbone = model

    def forward(self, grey: Tensor) -> tuple[Tensor, Tensor]:
        raw = self._predict(grey)
        return decode(self._head, raw, raw["scores"], grey)

    def loss(self, samples: Sequence[Sample]) -> Tensor:
        raw = self._predict(self.batch(samples))
        return self.head_loss(self._head, raw, samples, box=7.5, cls=0.5, dfl=1.5)

    @property
    def _head(self) -> Detect:
        return cast(Detect, self.backbone.get_submodule("model")[-1])  # type: ignore[index]

    def _predict(self, grey: Tensor) -> HeadOutput:
        output = self.backbone(grey / 255)
        return output if self.training else output[1]
