import json
import subprocess
import sys
import zipfile
from pathlib import Path

# Run the unpacked wheel, with the training libraries made unimportable.
RUN_WHEEL = """
import sys
sys.path.insert(0, sys.argv[1])
sys.modules.update(dict.fromkeys(["torch", "ultralytics", "cemtrain", "sklearn", "onnx"]))
import cemnode.cli.main
assert cemnode.__file__.startswith(sys.argv[1])
sys.exit(cemnode.cli.main.main(["demo"]))
"""


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    checkout = Path(__file__).parents[2]
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=checkout, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert (tmp_path / "site" / "cemtrain" / "tables" / "folds.csv").exists()
    assert (tmp_path / "site" / "cemtrain" / "recipes" / "ripaud-2024" / "reference.toml").exists()

    command = [sys.executable, "-c", RUN_WHEEL, tmp_path / "site"]
    demo = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (demo.returncode, demo.stderr) == (0, "")
    assert "Right breast: no mark" in demo.stdout
    results = tmp_path / "cemnode-demo" / "results"
    views = json.loads((results / "result.json").read_text())["views"]
    marks = {view["label"]: sum(f["reported"] for f in view["findings"]) for view in views}
    assert marks == {"R CC": 0, "R MLO": 0, "L CC": 1, "L MLO": 1}
    assert (len(list(results.glob("*.dcm"))), len(list(results.glob("*.png")))) == (6, 5)
