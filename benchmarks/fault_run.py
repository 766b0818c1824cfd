"""Kill nodes and take the PACS away while studies flow, then count what came back.

    python -m benchmarks.fault_run [--studies 500 --senders 10 --kills 100 --seed 0]

A sender repeats only what was not acknowledged, so an image that the node loses stays lost.
"""

import argparse
import os
import random
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from benchmarks.traffic import CountingPacs, Studies, family
from tests.support.peers import LOOPBACK, free_port, serve, storescu, wait_for, write_config
from tests.support.postgresql import new_database, postgresql

OBJECTS_PER_STUDY = 6
PATIENCE_SECONDS = 180


class Victim:
    """A `cemnode serve` process that is started again after each kill."""

    def __init__(self, config, port):
        self.config, self.port, self.start_seconds = config, port, []
        self._running = ExitStack()

    def __enter__(self):
        began = time.monotonic()
        self.process = self._running.enter_context(serve(self.config, self.port))
        self.start_seconds.append(time.monotonic() - began)
        return self

    def __exit__(self, *_):
        self._running.close()

    def kill(self, chance):
        """Its main process alone or with its workers; and before that, perhaps a worker."""
        assert self.process.poll() is None, "the node died by itself"
        main, *workers = family(self.process.pid)
        if chance.random() < 0.3:
            os.kill(chance.choice(workers), signal.SIGKILL)
            time.sleep(chance.uniform(0, 1))
        for pid in [main, *workers * (chance.random() < 0.5)]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.__exit__()
        self.__enter__()


def send(paths, ports, chance):
    """In any order, over one association or several."""
    unsent, deadline = chance.sample(paths, len(paths)), time.monotonic() + PATIENCE_SECONDS
    while unsent:
        assert time.monotonic() < deadline, "the node takes nothing"
        reply = storescu(chance.choice(ports), unsent[: chance.choice([1, 4])], "-v")
        acknowledged = reply.stderr.count("Store Response (Success)")
        unsent = unsent[acknowledged:]
        time.sleep(0 if acknowledged else 0.5)
    if chance.random() < 0.1:
        storescu(chance.choice(ports), paths)
    for path in paths:
        path.unlink()


def fault_run(folder, database, count, senders, kills, seed=0):
    """One node on SQLite, two on PostgreSQL. `database` holds the keys of `[node]` for it."""
    chance, studies = random.Random(seed), Studies(folder)
    with ExitStack() as stack:
        steady, flaky = stack.enter_context(CountingPacs()), stack.enter_context(CountingPacs())
        second = {"name": "steady", "ae_title": "PACS", "host": LOOPBACK, "port": steady.port}
        tables = {
            "node": database | {"data_dir": str(folder / "data"), "retention_days": 30 / 86_400},
            "limits": {"workers": 1 if database else 2},
            "destinations": [second | {"outputs": ["sr"]}],
        }
        ports = [free_port() for _ in range(2 if database else 1)]
        configs = [write_config(folder / str(port), port, flaky.port, **tables) for port in ports]
        nodes = [stack.enter_context(Victim(*each)) for each in zip(configs, ports, strict=True)]

        def send_study(number):
            # Senders keep pace, so that kills meet transfers, analyses and deliveries alike.
            wait_for(lambda: number < steady.studies_with(1) + senders, PATIENCE_SECONDS)
            send(studies.write(number), ports, random.Random(f"{seed} {number}"))

        pool = stack.enter_context(ThreadPoolExecutor(senders))
        stack.callback(pool.shutdown, cancel_futures=True)
        sending, outages = [pool.submit(send_study, number) for number in range(count)], 0
        for kill in range(kills):
            due = kill * count // kills
            wait_for(lambda: steady.studies_with(1) >= due, PATIENCE_SECONDS)  # noqa: B023
            trouble = chance.choice(["none", "none", "down", "full"])
            outages, flaky.is_refusing = outages + (trouble != "none"), trouble == "full"
            if trouble == "down":
                flaky.__exit__(None, None, None)
            time.sleep(chance.uniform(0, 1.5))
            chance.choice(nodes).kill(chance)
            flaky.is_refusing = False
            if trouble == "down":
                flaky.__enter__()
        for future in sending:
            future.result()
        with suppress(AssertionError):  # what is missing then is counted as lost
            wait_for(
                lambda: flaky.studies_with(OBJECTS_PER_STUDY) == steady.studies_with(1) == count,
                PATIENCE_SECONDS,
            )
    starts = [seconds for node in nodes for seconds in node.start_seconds]
    figures = {"kills": kills, "outages": outages, "slowest start, s": round(max(starts), 1)}
    return figures | _tally([studies.uid(number) for number in range(count)], steady, flaky)


def _tally(uids, steady, flaky):
    def is_whole(uid):
        texts = [*steady.reports[uid].values(), *flaky.reports[uid].values()]
        right = all(
            "1 suspicious lesion on L CC, L MLO" in t and "INCOMPLETE" not in t for t in texts
        )
        return right and len(texts) >= 2 and len(flaky.objects[uid]) >= OBJECTS_PER_STUDY

    def is_doubled(uid):
        return len({*steady.objects[uid], *flaky.objects[uid]}) > OBJECTS_PER_STUDY

    copies = [
        each for pacs in (steady, flaky) for uid in uids for each in pacs.objects[uid].values()
    ]
    return {
        "studies": len(uids),
        "lost or wrong": sum(not is_whole(uid) for uid in uids),
        "reported twice": sum(map(is_doubled, uids)),
        "objects sent again, changed": sum(len(set(digests)) > 1 for digests in copies),
        "objects sent again, unchanged": sum(
            len(digests) > len(set(digests)) for digests in copies
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"studies": 500, "senders": 10, "kills": 100, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    *numbers, only = vars(parser.parse_args()).values()
    with postgresql() as port:
        for name, keys in {
            "SQLite": {},
            "PostgreSQL": {"database_url": new_database(port)},
        }.items():
            if only in (None, name):
                with tempfile.TemporaryDirectory() as folder:
                    print(name, fault_run(Path(folder), keys, *numbers), flush=True)


if __name__ == "__main__":
    main()
