"""Training and evaluation for cemnode's models. Needs `pip install ".[train]"`."""

import os

# Ultralytics reads these on import; without them it sends analytics and installs packages.
os.environ["YOLO_OFFLINE"] = "true"
os.environ["YOLO_AUTOINSTALL"] = "false"
os.environ.setdefault("YOLO_VERBOSE", "false")
