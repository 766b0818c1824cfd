"""A site's patients keep their folds and stay recognisable, but only with the site's secret."""

import shutil
import stat
from collections import Counter

import pytest

from cemnode.analysis.bundle import Bundle, released_bundle
from cemnode.analysis.manifest import BpeManifest
from cemnode.evaluation.pseudonyms import SecretError, Secrets, TrainedOn, user_secret_file
from cemtrain.data.dataset import Case, Cutout
from cemtrain.data.provenance import seen_by, token, unseen
from cemtrain.data.site.patients import Split, place_patients


@pytest.fixture
def secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return Secrets.open(user_secret_file())


def placed(patients, secrets, seed=0):
    strata = {str(n): ("malignant" if n % 4 else "normal",) for n in patients}
    with place_patients(strata, Split(5, seed), secrets) as places:
        return places


def folds(places):
    return {patient: place.fold for patient, place in places.items()}


def case(number, digest, pseudonyms):
    labels = {"pathology": "normal", "biopsied": False, "outlines": [], "bpe_readings": []}
    view = {"side": "L", "view": "CC", "recombined": "", "low_energy": None, "scanner": ""}
    cutout = Cutout(study=1, extent_mm=None, digest=digest)
    return Case(
        name=digest, patient=number, fold=0, cutout=cutout, pseudonyms=pseudonyms, **labels, **view
    )


def test_folds_stay_put_and_even_as_the_site_grows(secrets):
    first = folds(placed(range(40), secrets))
    second = folds(placed(range(20, 100), secrets))
    assert all(second[patient] == first[patient] for patient in second.keys() & first.keys())
    sizes = Counter((int(patient) % 4 > 0, fold) for patient, fold in first.items())
    assert sorted(sizes.values()) == [2] * 5 + [6] * 5
    assert set(Counter(second.values()).values()) <= {15, 16, 17}
    assert folds(placed(range(40), secrets, seed=1)) != first


def test_nothing_follows_from_the_ids_without_the_secret(secrets, tmp_path):
    ours = placed(range(40), secrets)
    theirs = placed(range(40), Secrets.open(tmp_path / "theirs"))
    assert list(ours) != list(theirs)
    assert folds(ours) != folds(theirs)
    assert ours["7"].pseudonyms != theirs["7"].pseudonyms
    assert ours["7"].pseudonyms[0] not in token(case(1, "a", ours["7"].pseudonyms))
    assert {stat.S_IMODE(p.stat().st_mode) for p in user_secret_file().parent.iterdir()} == {0o600}


def test_a_patient_is_recognised_in_another_exam_or_the_bundle_is_refused(secrets, tmp_path):
    folder = shutil.copytree(released_bundle("bpe"), tmp_path / "bundle")
    (folder / "trained-on.txt").write_text(token(case(1, "first", secrets.pseudonyms("7"))))
    bundle = Bundle.read(folder, BpeManifest)

    def scored(secrets):
        later = [case(n, f"later {n}", secrets.pseudonyms(str(n))) for n in (7, 8)]
        return [each.patient for each in unseen(later, seen_by(bundle, later))]

    assert scored(secrets) == [8]
    node = Secrets.of_node(tmp_path / "node")
    assert TrainedOn.read(folder, node.ids).has_patient(node.pseudonyms("7"))
    with pytest.raises(SecretError, match="named under another secret"):
        scored(Secrets.open(tmp_path / "colleague"))
    with (tmp_path / "colleague").open("a") as file:
        file.write(user_secret_file().read_text())
    assert scored(Secrets.open(tmp_path / "colleague")) == [8]
    (folder / "other-site").touch()
    assert scored(Secrets.open(tmp_path / "elsewhere")) == [7, 8]
