"""`calibrate`."""

import argparse
from pathlib import Path

import tomli_w
from pydantic import ValidationError

from cemnode.analysis.bundle import Bundle
from cemnode.analysis.manifest import MANIFESTS, BpeManifest, DetectorManifest
from cemnode.settings_file import describe
from cemtrain.data.dataset import CaseSet
from cemtrain.errors import DataError
from cemtrain.evaluate.bundles import TASKS, located
from cemtrain.export.refitting import bundle_files, refit, results_in_words
from cemtrain.output_folder import OutputFolder


def calibrate(arguments: argparse.Namespace) -> int:
    """`cemtrain calibrate`. A bundle that these labels cannot set is passed over, with a note."""
    dataset = CaseSet.load(arguments.data)
    named = {key: getattr(arguments, key) for key in TASKS.values() if getattr(arguments, key)}
    named = named or dict.fromkeys(TASKS.values(), Path("released"))
    bundles = {key: _read(located(path, key), key) for key, path in named.items()}
    for key in bundles:
        if (arguments.out / key).exists():
            raise DataError(f"{arguments.out / key} exists, and may be in use; name another --out")

    written = {}
    for key, bundle in bundles.items():
        try:
            fitted = refit(bundle, dataset)
            files = bundle_files(fitted, dataset, arguments.name, arguments.version)
        except DataError as error:
            print(f"{key} was not calibrated: {error}.\n")
            continue
        except ValidationError as error:
            raise DataError(describe(error)) from error
        OutputFolder(arguments.out / key).write(files)
        written[key] = str((arguments.out / key).resolve())
        manifest = MANIFESTS.validate_json(files["manifest.json"])
        print(*results_in_words(manifest, fitted), sep="\n\n", end="\n\n")
    if not written:
        raise DataError("nothing was calibrated")
    print(
        "To try it, add this to the node's configuration. To serve it, move the paths to [models]."
    )
    shadow = tomli_w.dumps({"name": "calibrated", **written})
    print(f"\n[[evaluation.shadows]]\n{shadow}", end="")
    return 0


def _read(folder: Path, key: str) -> Bundle:
    if key == "detector":
        return Bundle.read(folder, DetectorManifest)
    return Bundle.read(folder, BpeManifest)
