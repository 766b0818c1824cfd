"""Give a site's patients their numbers, pseudonyms and folds."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cemnode.evaluation.pseudonyms import Secrets, user_secret_file


@dataclass(frozen=True)
class Split:
    """How patients are dealt into folds."""

    folds: int
    seed: int

    @property
    def ledger(self) -> Path:
        """The file that remembers each patient's fold in this split."""
        return user_secret_file().with_name(f"folds-{self.folds}-seed-{self.seed}.txt")


@dataclass(frozen=True)
class Placement:
    """A patient's place in a data set."""

    number: int
    fold: int
    pseudonyms: tuple[str, ...]


@contextmanager
def place_patients(
    strata: Mapping[str, tuple[Hashable, ...]], split: Split, secrets: Secrets
) -> Iterator[dict[str, Placement]]:
    """Place the patients whose IDs are the keys of `strata`.

    Those whom an earlier import placed keep their fold. The others are dealt so that each fold
    gets its share of every stratum, whose first item counts most. The folds are remembered when
    the block ends without an error. Neither numbers nor folds follow from IDs without the secret.
    """
    people = sorted(strata, key=lambda person: secrets.name(f"order {split.seed}", person))
    pseudonyms = {person: secrets.pseudonyms(person) for person in people}
    lines = split.ledger.read_text().splitlines() if split.ledger.exists() else []
    remembered = {name: int(fold) for name, fold in map(str.split, lines)}
    earlier = {
        person: remembered[name]
        for person in people
        for name in reversed(pseudonyms[person])
        if name in remembered
    }
    folds = _deal({person: strata[person] for person in people}, earlier, split.folds)
    yield {
        person: Placement(number, folds[person], pseudonyms[person])
        for number, person in enumerate(people, 1)
    }
    split.ledger.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    split.ledger.touch(mode=0o600)
    with split.ledger.open("a") as ledger:
        ledger.writelines(
            f"{name} {folds[person]}\n"
            for person in people
            for name in pseudonyms[person]
            if name not in remembered
        )


def _deal(
    strata: Mapping[str, tuple[Hashable, ...]], earlier: Mapping[str, int], count: int
) -> dict[str, int]:
    """Each new patient joins the fold with the fewest like them."""
    folds: dict[str, int] = {}
    sizes: Counter[tuple[Hashable, int]] = Counter()
    newcomers = sorted((p for p in strata if p not in earlier), key=lambda p: str(strata[p]))
    for person in [*earlier, *newcomers]:
        stratum = strata[person]
        groups = [stratum[:1], (), *(stratum[:n] for n in range(2, len(stratum) + 1))]
        crowding = [[sizes[group, fold] for group in groups] for fold in range(count)]
        folds[person] = earlier.get(person, crowding.index(min(crowding)))
        sizes.update((group, folds[person]) for group in groups)
    return folds
