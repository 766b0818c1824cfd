"""The recipes and commands that train a bundle again."""

import shlex
from collections import defaultdict

from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemtrain.engine.recipe import Recipe
from cemtrain.export.ensemble import Ensemble

SOURCE_OPTIONS = {"teacher": "--teachers", "start": "--start-from"}


def recipe_files(ensemble: Ensemble) -> dict[str, Recipe]:
    """Every recipe behind the ensemble, by the name of its file in the bundle."""
    files: dict[str, Recipe] = {}
    for number, run in enumerate(ensemble.runs, 1):
        files |= {f"teacher-{number}-{n}.toml": r for n, r in enumerate(run.record.teachers, 1)}
        if run.record.started_from:
            files[f"start-{number}.toml"] = run.record.started_from
        files[f"recipe-{number}.toml"] = run.record.recipe
    return files


def retraining_commands(
    manifest: DetectorManifest | BpeManifest, ensemble: Ensemble, scored_ensemble: Ensemble
) -> str:
    """A shell script for the folder of `recipe_files`. `scored_ensemble` is one of the folds."""
    released = ensemble.held_out_fold
    scored = manifest.measured["scored_folds"]
    source = "dicom ARCHIVE --labels LABELS" if ensemble.dataset.is_cut_out else "cdd-cesm CDD-CESM"
    lines = [f"cemtrain import {source} --out data"]

    def trainings(like: Ensemble, fold: str, hold_out: str) -> list[str]:
        runs = enumerate(like.runs, 1)
        origins = {f"recipe-{n}.toml": run.record.started_from_bundle for n, run in runs}
        commands: list[str] = []
        sources: dict[str, list[str]] = defaultdict(list)
        for file in recipe_files(ensemble):
            run = f"runs/{file.removesuffix('.toml')}-{fold}"
            commands.append(f"cemtrain train {file} --data data --out {run}{hold_out}")
            if option := SOURCE_OPTIONS.get(file.partition("-")[0]):
                sources[option].append(run)
                continue
            commands[-1] += "".join(f" {key} {' '.join(own)}" for key, own in sources.items())
            if origin := origins.get(file):
                # Origins that differ from the released run's were made for their fold.
                suffix = "" if origin in ensemble.origins else f"-{fold}"
                commands[-1] += f" --start-from {origin.name}-{origin.version}{suffix}"
            sources.clear()
        return commands

    lines.append(f"for fold in {' '.join(map(str, scored))}; do")
    lines += [
        *(f"  {line}" for line in trainings(scored_ensemble, "$fold", " --hold-out $fold")),
        "done",
    ]
    name = "all" if released is None else str(released)
    if released not in scored:
        lines += trainings(ensemble, name, "" if released is None else f" --hold-out {released}")
    scales = dict.fromkeys(f"{each.scale:g}" for each in manifest.test_time_augmentation)
    options = shlex.join(
        ["--name", manifest.name, "--version", manifest.version, "--scales", *scales]
    )
    if isinstance(manifest, DetectorManifest):
        options += f" --fusion {manifest.fusion.other_views:g}"
    elif manifest.calibration:
        options += " --calibrate-grades"
    folds = f"runs/recipe-*-[{''.join(map(str, scored))}]"
    export = f"cemtrain export runs/recipe-*-{name} --validate-with {folds} --data data"
    return "\n".join([*lines, f"{export} \\\n  --out bundle {options}"])
