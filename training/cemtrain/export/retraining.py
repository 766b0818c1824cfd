"""The recipes and commands that train a bundle again."""

import shlex
from collections import defaultdict

from cemnode.analysis.manifest import BpeManifest, DetectorManifest
from cemtrain.engine.recipe import Recipe
from cemtrain.export.ensemble import Ensemble

SOURCE_OPTIONS = {"teacher": "--teachers", "start": "--start-from"}
STAND_IN = "stand-in-"  # begins the file names of recipes that were only scored


def recipe_files(ensemble: Ensemble, scored: Ensemble) -> dict[str, Recipe]:
    """Every recipe behind the weights, and behind one of the `scored` folds, by file name."""
    files = _files(ensemble)
    if not scored.is_like(ensemble):
        files |= {STAND_IN + name: recipe for name, recipe in _files(scored).items()}
    return files


def retraining_commands(
    manifest: DetectorManifest | BpeManifest, ensemble: Ensemble, scored: Ensemble
) -> str:
    """A shell script for the folder of `recipe_files`."""
    folds = manifest.measured["scored_folds"]
    prefix = "" if scored.is_like(ensemble) else STAND_IN
    source = "dicom ARCHIVE --labels LABELS" if ensemble.dataset.is_cut_out else "cdd-cesm CDD-CESM"
    lines = [f"cemtrain import {source} --out data", f"for fold in {' '.join(map(str, folds))}; do"]
    # First weights other than those of the exported runs were made for their fold.
    origin_suffix = "" if scored.origins == ensemble.origins else "-$fold"
    lines += [f"  {line}" for line in _trainings(scored, "$fold", prefix, origin_suffix)]
    lines.append("done")
    own_fold = "all" if ensemble.held_out_fold is None else str(ensemble.held_out_fold)
    if prefix or ensemble.held_out_fold not in folds:
        lines += _trainings(ensemble, own_fold)

    scales = dict.fromkeys(f"{each.scale:g}" for each in manifest.test_time_augmentation)
    options = ["--name", manifest.name, "--version", manifest.version, "--scales", *scales]
    if isinstance(manifest, DetectorManifest):
        options += ["--fusion", f"{manifest.fusion.other_views:g}"]
    elif manifest.calibration:
        options.append("--calibrate-grades")
    if manifest.intensity is not ensemble.recipes[0].intensity:
        options += ["--intensity", manifest.intensity]
    if prefix:
        options.append("--stand-ins")
    validated = f"runs/{prefix}recipe-*-[{''.join(map(str, folds))}]"
    export = f"cemtrain export runs/recipe-*-{own_fold} --validate-with {validated} --data data"
    return "\n".join([*lines, f"{export} \\\n  --out bundle {shlex.join(options)}"])


def _files(ensemble: Ensemble) -> dict[str, Recipe]:
    """Each member's sources come before its own recipe."""
    files: dict[str, Recipe] = {}
    for number, run in enumerate(ensemble.runs, 1):
        files |= {f"teacher-{number}-{n}.toml": r for n, r in enumerate(run.record.teachers, 1)}
        if run.record.started_from:
            files[f"start-{number}.toml"] = run.record.started_from
        files[f"recipe-{number}.toml"] = run.record.recipe
    return files


def _trainings(
    ensemble: Ensemble, fold: str, prefix: str = "", origin_suffix: str = ""
) -> list[str]:
    """The `train` commands for one fold, or for `all`."""
    hold_out = "" if fold == "all" else f" --hold-out {fold}"
    members = iter(ensemble.runs)
    commands = []
    sources: dict[str, list[str]] = defaultdict(list)
    for file in _files(ensemble):
        folder = f"runs/{prefix}{file.removesuffix('.toml')}-{fold}"
        command = f"cemtrain train {prefix}{file} --data data --out {folder}{hold_out}"
        if option := SOURCE_OPTIONS.get(file.partition("-")[0]):
            sources[option].append(folder)
        else:
            command += "".join(f" {key} {' '.join(runs)}" for key, runs in sources.items())
            sources.clear()
            if origin := next(members).record.started_from_bundle:
                command += f" --start-from {origin.name}-{origin.version}{origin_suffix}"
        commands.append(command)
    return commands
