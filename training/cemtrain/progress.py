"""Work through the views of a data set on all cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

from cemnode.config import usable_cores

Case = TypeVar("Case")
T = TypeVar("T")


def for_each(cases: Sequence[Case], work: Callable[[Case], T], title: str) -> list[T]:
    """The result of `work` for each case, in order, with a progress bar on a terminal."""
    with ThreadPoolExecutor(usable_cores()) as pool:
        done = pool.map(work, cases)
        return list(tqdm(done, title, len(cases), unit="view", disable=None, leave=False))
