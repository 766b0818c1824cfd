"""What the detectors share: their outputs, the cases they learn from and their augmentation."""

from collections.abc import Sequence

import torch

from cemtrain.data.augmentation.acquisition import (
    reposition,
    vary_contrast,
    vary_detector,
    vary_dose,
)
from cemtrain.data.augmentation.artefacts import add_artefacts
from cemtrain.data.augmentation.enhancement import enhance
from cemtrain.data.augmentation.pasting import paste, paste_further_focus
from cemtrain.data.batch import Batch
from cemtrain.data.dataset import Case
from cemtrain.models.network import Network, as_served
from cemtrain.models.settings import DetectorSettings

CLASSES = ("malignant", "benign")


class Detector(Network):
    """`forward` gives boxes (x0, y0, x1, y1 from 0 to 1) and class scores, before NMS."""

    output_names: tuple[str, ...] = ("boxes", "scores")

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__()
        self.settings = settings
        self.views_per_draw = 2 if settings.loss.breast else 1

    def sampling_weights(self, cases: Sequence[Case]) -> list[float]:
        """Pasting uses normal images up, so they are drawn more often."""
        normal = 1 / (1 - self.settings.augmentation.paste)
        return [
            (normal if case.pathology == "normal" else 1) if self.settings.learns_from(case) else 0
            for case in cases
        ]

    def augment(self, batch: Batch, donors: Batch) -> Batch:
        settings = self.settings.augmentation
        original = batch.grey
        # Views of one breast share their draw, so that a pasted lesion shows in both.
        draws = torch.rand(len(original) // self.views_per_draw, device=original.device)
        draws = draws.repeat_interleave(self.views_per_draw)
        is_normal = batch.located & ~batch.has_outline
        both_cancers = batch.has_outline & batch.is_malignant & donors.is_malignant
        batch = paste(batch, donors, is_normal & (draws < settings.paste), settings)
        gets_focus = both_cancers & (draws < settings.further_foci)
        batch = paste_further_focus(batch, donors, gets_focus, settings)
        batch = enhance(batch, settings.enhancement)
        batch = batch._replace(grey=add_artefacts(batch.grey, settings.artefacts))
        batch = vary_dose(reposition(batch, settings), settings)
        grey = as_served(vary_detector(batch.grey, settings), original, self.settings)
        return batch._replace(grey=vary_contrast(grey, settings))
