"""The recipes and commands that train a bundle again."""

import os
import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from cemnode import __version__
from cemnode.analysis.bundle import released_bundle
from cemnode.analysis.manifest import MANIFESTS, BpeManifest, DetectorManifest
from cemtrain.engine.origin import BundleOrigin
from cemtrain.engine.recipe import Recipe
from cemtrain.evaluate.bundles import TASKS
from cemtrain.export.ensemble import Ensemble
from cemtrain.export.validation import BORDERS_INHERITED

SOURCE_OPTIONS = {"teacher": "--teachers", "start": "--start-from"}
STAND_IN = "stand-in-"  # begins the file names of recipes that were only scored


def recipe_files(ensemble: Ensemble, scored: Ensemble) -> dict[str, Recipe]:
    """Every recipe behind the weights, and behind one of the `scored` folds, by file name."""
    files = _files(ensemble)
    if not scored.is_like(ensemble):
        files |= {STAND_IN + name: recipe for name, recipe in _files(scored).items()}
    return files


def retraining_commands(
    manifest: DetectorManifest | BpeManifest,
    ensemble: Ensemble,
    folds: Sequence[Ensemble],
    out: Path,
) -> str:
    """A shell script to run in the bundle's folder `out`, which has the `recipe_files`."""
    numbers = manifest.measured["scored_folds"]
    prefix = "" if folds[0].is_like(ensemble) else STAND_IN
    starts = _Starts(manifest, ensemble, out)
    in_loop = [_trainings(fold, "$fold", prefix, starts) for fold in folds]
    if all(commands == in_loop[0] for commands in in_loop):
        lines = [f"for fold in {' '.join(map(str, numbers))}; do"]
        lines += [*(f"  {command}" for command in in_loop[0]), "done"]
    else:
        lines = [
            command.replace("$fold", str(number))
            for number, commands in zip(numbers, in_loop, strict=True)
            for command in commands
        ]
    own_fold = "all" if ensemble.held_out_fold is None else str(ensemble.held_out_fold)
    if prefix or ensemble.held_out_fold not in numbers:
        lines += _trainings(ensemble, own_fold, "", starts)

    options = _export_options(manifest, ensemble)
    if prefix:
        options.append("--stand-ins")
    validated = " ".join(f"runs/{prefix}recipe-*-{number}" for number in numbers)
    lines += [
        f"cemtrain export runs/recipe-*-{own_fold} --data data --out bundle \\",
        f"  --validate-with {validated} \\",
        f"  {shlex.join(options)}",
    ]
    source = "dicom ARCHIVE --labels LABELS" if ensemble.dataset.is_cut_out else "cdd-cesm CDD-CESM"
    return "\n".join([f"cemtrain import {source} --out data", *starts.comments, *lines])


class _Starts:
    """Names the bundles that runs started from, and gathers comments on where they come from."""

    def __init__(
        self, manifest: DetectorManifest | BpeManifest, ensemble: Ensemble, out: Path
    ) -> None:
        self.comments: dict[str, None] = {}  # in order, and each once
        self._own = {origin.sha256 for origin in ensemble.origins}
        self._out = out.resolve()
        self._key = TASKS[manifest.task]
        released = released_bundle(self._key) / "manifest.json"
        self._released = MANIFESTS.validate_json(released.read_bytes())
        # The card of the next release is read where `released` and today's folders are no more.
        self._is_a_release = manifest.name == self._released.name

    def argument(self, origin: BundleOrigin) -> str:
        """What follows `--start-from`."""
        title = f"{origin.name} {origin.version}"
        if not self._is_a_release:
            if origin.sha256 == self._released.members[0].sha256:
                self._note(f'"released" is {title}, which cemnode {__version__} carries.')
                return "released"
            if origin.folder and origin.folder.is_dir() and origin.folder != self._out:
                return shlex.quote(os.path.relpath(origin.folder, self._out))
        folder = f"{origin.name}-{origin.version}"
        if origin.sha256 not in self._own:
            folder += "-$fold"
            self._note(f"{folder} is the bundle {title} that was trained without that fold.")
        elif origin.name == self._released.name:
            self._note(f"{folder} is models/{self._key} of the earlier release that has {title}.")
        else:
            self._note(f"{folder} is a copy of the bundle {title}.")
        return folder

    def _note(self, text: str) -> None:
        self.comments[f"# {text}"] = None


def _export_options(manifest: DetectorManifest | BpeManifest, ensemble: Ensemble) -> list[str]:
    scales = dict.fromkeys(f"{each.scale:g}" for each in manifest.test_time_augmentation)
    options = ["--name", manifest.name, "--version", manifest.version, "--scales", *scales]
    if isinstance(manifest, DetectorManifest):
        options += ["--fusion", f"{manifest.fusion.other_views:g}"]
    elif not manifest.calibration:
        options.append("--no-calibrate-grades")
    elif BORDERS_INHERITED not in manifest.measured["out_of_fold"]:
        options.append("--calibrate-grades")
    if manifest.intensity is not ensemble.recipes[0].intensity:
        options += ["--intensity", manifest.intensity]
    return options


def _files(ensemble: Ensemble) -> dict[str, Recipe]:
    """Each member's sources come before its own recipe."""
    files: dict[str, Recipe] = {}
    for number, run in enumerate(ensemble.runs, 1):
        files |= {f"teacher-{number}-{n}.toml": r for n, r in enumerate(run.record.teachers, 1)}
        if run.record.started_from:
            files[f"start-{number}.toml"] = run.record.started_from
        files[f"recipe-{number}.toml"] = run.record.recipe
    return files


def _trainings(ensemble: Ensemble, fold: str, prefix: str, starts: _Starts) -> list[str]:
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
                command += f" --start-from {starts.argument(origin)}"
        commands.append(command)
    return commands
