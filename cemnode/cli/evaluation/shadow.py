"""`cemnode shadow run`"""

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from tqdm import tqdm

from cemnode.analysis.models import Models
from cemnode.config import read_config
from cemnode.errors import BundleError, CemnodeError, ConfigError, WorkersUnavailable
from cemnode.pipeline.workers import Workers
from cemnode.service.evaluation.drafting import kept_models
from cemnode.service.evaluation.shadows import Shadows, background_state
from cemnode.store.data_folder import Store, existing_store


def run(arguments: argparse.Namespace) -> int:
    """Run shadows over kept crops. Returns 1 if that failed for an exam."""
    config = read_config(arguments.config)
    known = {shadow.name: shadow for shadow in config.require_evaluation().shadows}
    if not known:
        raise ConfigError("there is no shadow; name its bundles under [[evaluation.shadows]]")
    if unknown := [name for name in arguments.names if name not in known]:
        raise ConfigError(f"there is no shadow {unknown[0]!r}; there are {', '.join(known)}")
    names = arguments.names or known
    models = {name: Models.read(*config.bundles_of(known[name])) for name in names}
    kept = {name: kept_models(each) for name, each in models.items()}
    failures = 0
    with existing_store(config.node) as data, closing(Workers(config.limits.workers)) as workers:
        workers.start(background_state(models))
        shadows = Shadows(data.backlog, workers, kept)
        for name, pair in kept.items():
            data.backlog.register(pair)
            done_with = None if arguments.again else pair
            uids = data.backlog.lacking(name, done_with, arguments.first, arguments.last)
            results = _run_all(data, shadows, name, uids)
            done = sum(tqdm(results, name, len(uids), unit="exam", disable=None))
            print(f"{name} ({pair[0]}, {pair[1]}): analysed {done} of {len(uids)} exams.")
            failures += len(uids) - done
    return int(bool(failures))


def _run_all(data: Store, shadows: Shadows, name: str, uids: list[str]) -> Iterator[bool]:
    pool = ThreadPoolExecutor(shadows.workers.count)
    try:
        yield from pool.map(partial(_run_one, data, shadows, name), uids)
    finally:
        pool.shutdown(cancel_futures=True)


def _run_one(data: Store, shadows: Shadows, name: str, uid: str) -> bool:
    try:
        if exam := data.exams.open(uid):
            shadows.run(name, exam)
    except (BundleError, WorkersUnavailable):  # they would fail every exam
        raise
    except CemnodeError as error:
        tqdm.write(f"study {uid!r}: {error}", sys.stderr)
        return False
    return True
