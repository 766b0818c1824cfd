"""What moves the released BPE classifier's grades on an imported data set.

python -m benchmarks.bpe_stress DATA
"""

import sys
from dataclasses import replace
from pathlib import Path

from cemnode.analysis.models import Models
from cemnode.imaging.intensity import Intensity
from cemtrain.data.conditions import DISPLAY_AND_DOSE, Condition
from cemtrain.data.dataset import CaseSet
from cemtrain.evaluate import inference
from cemtrain.evaluate.bpe import metrics, stress
from cemtrain.pages import markdown

QUICK = {"detector": (0, 0), "spacing_mm": 0.2}  # still finer than the public pictures


def main(folder):
    dataset = CaseSet.load(folder)
    bundle = Models.read().classifier
    everything = [inference.HeldOut(bundle.weights, dataset, dataset.cases)]
    for intensity in Intensity:
        manifest = bundle.manifest.model_copy(update={"intensity": intensity})
        gradings = inference.out_of_fold(manifest, everything, inference.grade)
        kappa = metrics.MEASURES["kappa"]([gradings])
        print(f"Kappa on its training images with {intensity}: {kappa:.3f}", flush=True)
    conditions = {name: replace(each, **QUICK) for name, each in DISPLAY_AND_DOSE.items()}
    table = stress.under_conditions(bundle.manifest, everything, conditions, Condition(**QUICK))
    print(markdown(table), flush=True)
    print(markdown(stress.with_additions(bundle.manifest, everything)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
