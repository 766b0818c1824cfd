from pathlib import Path

from cemtrain.cli import main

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
