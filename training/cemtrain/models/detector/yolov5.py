"""The network of Jailin et al. 2023, as Ultralytics ships it today: with the anchor-free head."""

from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv, Detect
from ultralytics.nn.tasks import DetectionModel, load_checkpoint
from ultralytics.utils.loss import BboxLoss, v8DetectionLoss
from ultralytics.utils.metrics import bbox_iou
from ultralytics.utils.ops import xyxy2xywhn

from cemtrain.data.batch import KINDS, Batch
from cemtrain.errors import DataError
from cemtrain.models.detector.backbones import create_backbone, pyramid_of
from cemtrain.models.detector.base import Detector
from cemtrain.models.network import Network, normalise
from cemtrain.models.settings import DetectorSettings

LOSS_GAINS = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5)
PYRAMID_LAYERS = (4, 6, 8)  # of yolov5.yaml: the backbone's last at strides 8, 16 and 32


class YoloV5(Detector):
    """Three classes inside, of which `forward` joins the two benign ones."""

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__(settings)
        size = settings.head or settings.backbone
        model = DetectionModel(f"{size}.yaml", len(settings.channels), len(KINDS), verbose=False)
        self.neck: YoloNeck | None = None
        if settings.head:
            self.backbone, widths = create_backbone(settings)
            self.neck = YoloNeck(model, widths)
            return
        if settings.pretrained:
            # Given a name that is no file, Ultralytics would download it.
            if not (settings.weights and (path := Path(settings.weights).resolve()).is_file()):
                raise DataError(
                    f"set weights to a {settings.backbone}u.pt file on disk, or pretrained to false"
                )
            model.load(load_checkpoint(path)[0], verbose=False)
        self.backbone = model

    def forward(self, grey: Tensor) -> tuple[Tensor, Tensor]:
        raw = self._predict(grey)
        rows, columns = grey.shape[2:]
        self._head.xyxy = True
        boxes = self._head._get_decode_boxes(raw).transpose(1, 2)
        kinds = raw["scores"].transpose(1, 2).sigmoid()
        # Members of an ensemble share their classes, and the node tells no benign kinds apart.
        scores = torch.stack([kinds[..., 0], kinds[..., 1:].amax(dim=2)], dim=2)
        return boxes / boxes.new_tensor([columns, rows] * 2), scores

    def loss(self, batch: Batch, teachers: Sequence[Network]) -> Tensor:
        head = self._head
        model: Any = SimpleNamespace(parameters=head.parameters, model=[head], args=LOSS_GAINS)
        criterion = v8DetectionLoss(model)
        if self.settings.box_loss == "diou":
            criterion.bbox_loss = DistanceIouLoss(head.reg_max).to(criterion.device)
        return criterion(self._predict(batch.grey), _targets(batch))[0].sum() / len(batch.grey)

    @property
    def _head(self) -> Detect:
        return next(module for module in self.modules() if isinstance(module, Detect))

    def _predict(self, grey: Tensor) -> dict[str, Any]:
        if self.neck:
            output = self.neck(pyramid_of(self.backbone, normalise(grey)))
        else:
            output = self.backbone(grey / 255)
        return output if self.training else output[1]


class YoloNeck(nn.Module):
    """The layers that follow a YOLOv5's own backbone, fed with another backbone's three maps."""

    def __init__(self, model: Any, widths: Sequence[int]) -> None:
        super().__init__()
        self.adapters = nn.ModuleList(
            Conv(width, model.model[tap].cv3.conv.out_channels)
            for width, tap in zip(widths, PYRAMID_LAYERS, strict=True)
        )
        self.layers = model.model[PYRAMID_LAYERS[-1] + 1 :]

    def forward(self, pyramid: Sequence[Tensor]) -> Any:
        """What the head gives for maps at strides 8, 16 and 32."""
        outputs = {
            tap: adapter(features)
            for tap, adapter, features in zip(PYRAMID_LAYERS, self.adapters, pyramid, strict=True)
        }
        outputs[-1] = outputs[PYRAMID_LAYERS[-1]]
        # Ultralytics numbers each layer `i`, and lists its inputs in `f`; -1 is the one before.
        for layer in self.layers:
            inputs = outputs[layer.f] if isinstance(layer.f, int) else [outputs[n] for n in layer.f]
            outputs[-1] = outputs[layer.i] = layer(inputs)
        return outputs[-1]


class DistanceIouLoss(BboxLoss):
    """Ultralytics' box loss with DIoU in the place of CIoU, for which it has no setting."""

    def forward(
        self,
        distances: Tensor,
        boxes: Tensor,
        anchors: Tensor,
        targets: Tensor,
        scores: Tensor,
        score_sum: Tensor,
        assigned: Tensor,
        *rest: Tensor,
    ) -> tuple[Tensor, Tensor]:
        arguments = distances, boxes, anchors, targets, scores, score_sum, assigned
        distribution_loss = super().forward(*arguments, *rest)[1]
        diou = bbox_iou(boxes[assigned], targets[assigned], xywh=False, DIoU=True)
        weights = scores[assigned].sum(-1, keepdim=True)
        return ((1 - diou) * weights).sum() / score_sum, distribution_loss


def _targets(batch: Batch) -> dict[str, Tensor]:
    boxes = batch.boxes()[:, 1:]
    rows, columns = batch.grey.shape[2:]
    images, numbers = torch.where(boxes[..., 2] > boxes[..., 0])
    return {
        "batch_idx": images.float(),
        "cls": batch.kinds[images].float(),
        "bboxes": xyxy2xywhn(boxes[images, numbers], columns, rows),
    }
