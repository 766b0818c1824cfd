"""The arguments of the commands. Nothing here imports a library, so that help is instant."""

import argparse
import importlib
from collections.abc import Callable
from typing import TypeAlias

from cemnode.logs import quieten_dicom_libraries

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def lazily(target: str) -> Callable[[argparse.Namespace], int]:
    """The function that `target` names in `cemtrain.cli`, imported only when its command runs."""
    module, _, function = target.rpartition(".")

    def run(arguments: argparse.Namespace) -> int:
        quieten_dicom_libraries()
        return getattr(importlib.import_module(f"cemtrain.cli.{module}"), function)(arguments)

    return run
