"""What the detectors share: their outputs, the cases they learn from and their augmentation."""

from collections.abc import Sequence

from cemtrain.augmentation.acquisition import reposition, rewindow
from cemtrain.augmentation.artefacts import add_artefacts
from cemtrain.augmentation.enhancement import enhance
from cemtrain.augmentation.fields import chance
from cemtrain.augmentation.pasting import paste
from cemtrain.batch import Batch
from cemtrain.dataset import Case
from cemtrain.network import Network
from cemtrain.recipe import DetectorRecipe

CLASSES = ("malignant", "benign")


class Detector(Network):
    """`forward` gives boxes (x0, y0, x1, y1 from 0 to 1) and class scores, before NMS."""

    output_names: tuple[str, ...] = ("boxes", "scores")

    def __init__(self, recipe: DetectorRecipe) -> None:
        super().__init__()
        self.recipe = recipe

    def sampling_weights(self, cases: Sequence[Case]) -> list[float]:
        # Pasting uses normal images up. A lesion without an outline would be taught as background.
        normal = 1 / (1 - self.recipe.augmentation.paste)
        return [normal if case.pathology == "normal" else bool(case.outlines) for case in cases]

    def augment(self, batch: Batch, donors: Batch) -> Batch:
        settings = self.recipe.augmentation
        if settings.paste:
            normal = batch.lesions.amax((2, 3), keepdim=True) == 0
            batch = paste(batch, donors, normal & chance(normal, settings.paste), settings.zoom)
        if settings.enhancement:
            batch = enhance(batch, settings.enhancement)
        if settings.artefacts:
            batch = batch._replace(grey=add_artefacts(batch.grey, settings.artefacts))
        batch = reposition(batch, settings)
        return batch._replace(grey=rewindow(batch.grey, settings))
