"""The memory of a node over many two-view studies, with a port probe and a refused caller for each.

python -m benchmarks.soak [STUDIES]
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.traffic import CountingPacs, Studies, megabytes
from cemnode.phantom.study import simulate_study
from tests.support.images import REC, SMALL
from tests.support.peers import free_port, is_listening, serve, storescu, wait_for, write_config

AHEAD = 6  # studies that may be unreported


def main(count=2000):
    with tempfile.TemporaryDirectory() as name, CountingPacs() as pacs:
        folder, port = Path(name), free_port()
        studies = Studies(folder, simulate_study(replace(SMALL, roles=(REC,)))[2:])
        config = write_config(folder, port, pacs.port, 0.5, node={"retention_days": 30 / 86_400})
        with serve(config, port) as node:
            for number in range(1, count + 1):
                wait_for(lambda: pacs.studies_with(4) >= number - AHEAD)  # noqa: B023
                paths = studies.write(number)
                assert is_listening(port)
                assert storescu(port, paths[:1], sender=f"NOBODY{number}").returncode != 0
                assert storescu(port, paths).returncode == 0
                for path in paths:
                    path.unlink()
                if number % (count // 10) == 0:
                    descriptors = len(list(Path(f"/proc/{node.pid}/fd").iterdir()))
                    memory = f"{megabytes(node.pid):.0f} MB"
                    print(f"{number:5} studies: {memory}, {descriptors} open files", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
