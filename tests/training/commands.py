from pathlib import Path

from cemtrain.cli import main
from cemtrain.data.dataset import CaseSet

RECIPES = Path(__file__).parents[2] / "training" / "recipes"


def cemtrain(*arguments):
    return main(list(map(str, arguments)))


def small_recipe(folder, task, epochs, extra="", name=None):
    path = folder / f"{name or task}.toml"
    path.write_text(f"""
        task = "{task}"
        labels = "Phantoms."
        backbone = "test_resnet"
        pretrained = false
        shape = [96, 64]
        epochs = {epochs}
        batch_size = 4
        learning_rate = 3e-3
        backbone_learning_rate = 3e-3
        {extra}
    """)
    return path


def variant(data, folder, where=lambda case: True, **changes):
    """A data set in `folder` with the pictures of `data`, and these changes to some cases."""
    cases = CaseSet.load(data).cases
    CaseSet(folder, [c.model_copy(update=changes) if where(c) else c for c in cases]).save()
    (folder / "images").symlink_to(data / "images")
    return folder
