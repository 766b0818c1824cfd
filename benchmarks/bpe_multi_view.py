"""Whether a head over the features of all a study's views grades BPE better than one per view.

    python -m benchmarks.bpe_multi_view DATA RUN...

Each RUN is a BPE run that held one fold out. Both heads are ridge regressions on its pooled
features, fitted on the folds that it learned from.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import RidgeCV

from cemnode.evaluation.agreement import count_pairs, kappa
from cemtrain.data.augmentation.pasting import paste
from cemtrain.data.augmentation.settings import Augmentation
from cemtrain.data.batch import Batch
from cemtrain.data.dataset import CaseSet, consensus
from cemtrain.data.samples import prepare
from cemtrain.engine.hardware import mixed_precision, on_device, reuse_freed_memory
from cemtrain.engine.run import Run

CPU = torch.device("cpu")


@torch.no_grad()
def pooled(network, samples, donors=None):
    """Each sample's features, if asked for with a donor's lesion pasted in."""
    rows = []
    for start in range(0, len(samples), 16):
        indices = torch.arange(len(samples[start : start + 16]))
        batch = Batch.of(samples[start : start + 16]).take(indices)
        if donors:
            lesions = Batch.of(donors[start : start + 16]).take(indices)
            batch = paste(batch, lesions, indices >= 0, Augmentation(zoom=0))
        with mixed_precision(CPU):
            rows.append(network.features(batch.grey).mean((2, 3)).float().numpy())
    return np.concatenate(rows)


def with_context(cases, features, changed):
    """Each view's `changed` features, their mean over its breast, and the other breast's mean."""
    patients = np.array([case.patient for case in cases])
    sides = np.array([case.side for case in cases])
    rows = []
    for case, own in zip(cases, changed, strict=True):
        same = (patients == case.patient) & (sides == case.side)
        other = (patients == case.patient) & ~same
        breast = changed[same].mean(axis=0)
        rows.append([*own, *breast, *(features[other].mean(axis=0) if other.any() else breast)])
    return np.array(rows)


def main(dataset, runs):
    reuse_freed_memory()
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    cases = dataset.cases
    samples = [prepare(dataset, case, runs[0].record.recipe) for case in cases]
    readings = np.array([np.mean(case.bpe_readings) for case in cases])
    grades = np.array([case.bpe_consensus for case in cases])
    studies = defaultdict(list)
    changes = defaultdict(list)
    for run in runs:
        network = on_device(run.trained_network()).eval()
        held_out = np.array([case.fold == run.record.held_out_fold for case in cases])
        normal = np.flatnonzero(held_out & [case.pathology == "normal" for case in cases])
        donors = [
            each
            for each, is_held_out in zip(samples, held_out, strict=True)
            if is_held_out and each.case.lesion_type == "non-mass" and each.lesions.any()
        ]
        features = pooled(network, samples)
        pasted = features.copy()
        chosen = [donors[n] for n in random.integers(len(donors), size=len(normal))]
        pasted[normal] = pooled(network, [samples[n] for n in normal], chosen)
        inputs = {
            "One view": (features, pasted),
            "All views": [with_context(cases, features, each) for each in (features, pasted)],
        }
        for name, (plain, with_lesion) in inputs.items():
            head = RidgeCV(np.logspace(0, 4, 9)).fit(plain[~held_out], readings[~held_out])
            means = head.predict(plain)
            shares = np.bincount(grades[~held_out], minlength=4).cumsum()[:-1] / (~held_out).sum()
            borders = np.quantile(means[~held_out], shares)
            after = np.searchsorted(borders, head.predict(with_lesion[normal]))
            changes[name] += list(after != np.searchsorted(borders, means[normal]))
            for patient in {case.patient for case in dataset.fold(run.record.held_out_fold)}:
                views = [n for n, case in enumerate(cases) if case.patient == patient]
                truth = consensus([each for n in views for each in cases[n].bpe_readings])
                studies[name].append((truth, int(np.searchsorted(borders, means[views].mean()))))
    for name, pairs in studies.items():
        print(
            f"{name}: kappa per study {kappa(count_pairs(pairs)):.3f}; a non-mass lesion "
            f"in both views of a breast changes {np.mean(changes[name]):.1%} of grades"
        )


if __name__ == "__main__":
    main(CaseSet.load(Path(sys.argv[1])), [Run.open(Path(each)) for each in sys.argv[2:]])
