"""The recipes and commands that train a bundle again."""

import shlex
from collections import defaultdict

from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemtrain.ensemble import Ensemble
from cemtrain.recipe import Recipe

SOURCE_OPTIONS = {"teacher": "--teachers", "start": "--start-from"}


def recipe_files(ensemble: Ensemble) -> dict[str, Recipe]:
    files: dict[str, Recipe] = {}
    for number, run in enumerate(ensemble.runs, 1):
        files |= {f"teacher-{number}-{n}.toml": r for n, r in enumerate(run.record.teachers, 1)}
        if run.record.started_from:
            files[f"start-{number}.toml"] = run.record.started_from
        files[f"recipe-{number}.toml"] = run.record.recipe
    return files


def retraining_commands(manifest: DetectorManifest | BpeManifest, ensemble: Ensemble) -> str:
    """A shell script, for the folder that holds `recipe_files`."""
    released, scored = ensemble.held_out_fold, manifest.measured["scored_folds"]
    source = "dicom ARCHIVE --labels LABELS" if ensemble.dataset.is_cut_out else "cdd-cesm CDD-CESM"
    lines = [f"cemtrain import {source} --out data"]
    origins = {
        f"recipe-{n}.toml": r.record.started_from_bundle for n, r in enumerate(ensemble.runs, 1)
    }

    def trainings(fold: str, hold_out: str) -> list[str]:
        commands: list[str] = []
        sources: dict[str, list[str]] = defaultdict(list)
        for file in recipe_files(ensemble):
            run = f"runs/{file.removesuffix('.toml')}-{fold}"
            commands.append(f"cemtrain train {file} --data data --out {run}{hold_out}")
            if option := SOURCE_OPTIONS.get(file.partition("-")[0]):
                sources[option].append(run)
                continue
            commands[-1] += "".join(f" {key} {' '.join(runs)}" for key, runs in sources.items())
            if origin := origins[file]:
                commands[-1] += f" --start-from {shlex.quote(f'{origin.name}-{origin.version}')}"
            sources.clear()
        return commands

    lines.append(f"for fold in {' '.join(map(str, scored))}; do")
    lines += [*(f"  {line}" for line in trainings("$fold", " --hold-out $fold")), "done"]
    name = "all" if released is None else str(released)
    if released not in scored:
        lines += trainings(name, "" if released is None else f" --hold-out {released}")
    scales = dict.fromkeys(f"{each.scale:g}" for each in manifest.test_time_augmentation)
    options = shlex.join(
        ["--name", manifest.name, "--version", manifest.version, "--scales", *scales]
    )
    if isinstance(manifest, DetectorManifest):
        options += f" --fusion {manifest.fusion.other_views:g} {manifest.fusion.other_breast:g}"
    elif manifest.calibration:
        options += " --calibrate-grades"
    folds = f"runs/recipe-*-[{''.join(map(str, scored))}]"
    export = f"cemtrain export runs/recipe-*-{name} --validate-with {folds} --data data"
    return "\n".join([*lines, f"{export} \\\n  --out bundle {options}"])
