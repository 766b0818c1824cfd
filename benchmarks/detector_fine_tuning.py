"""The out-of-fold predictions of `detector-fine-tuning.toml` against the released detector's.

python -m benchmarks.detector_fine_tuning DATA
"""

import sys
from pathlib import Path

from cemnode.analysis.models import Models
from cemtrain.data.dataset import CaseSet
from cemtrain.evaluate.bundles import compare_detectors
from cemtrain.evaluate.prediction_tables import TABLE_FILE, detections_from_table
from cemtrain.export.validation import DetectorValidation
from cemtrain.pages import markdown


def main(folder):
    dataset = CaseSet.load(folder)
    released = Models.read().detector

    def judged(table):
        raw = detections_from_table(table.read_text(), dataset)
        return DetectorValidation(released.manifest, raw).detections

    fine_tuned = judged(Path(__file__).with_name("detector-fine-tuning.csv"))
    print(markdown(compare_detectors(fine_tuned, judged(released.folder / TABLE_FILE))))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
