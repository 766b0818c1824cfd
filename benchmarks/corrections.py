"""Drive a node through random corrections, outages and commands, and check what each PACS has.

    python -m benchmarks.corrections [--examples 300 --steps 30 --seed 0]

It then takes each rule of docs/corrections.md out of the node, and must find a fault every time.
"""

import argparse
import logging
import shutil
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from cemnode.errors import CemnodeError
from cemnode.phantom.study import write_study
from cemnode.pipeline.files import ImageFile
from cemnode.reports.wording import headline
from cemnode.store import outbox
from cemnode.store.sql.tables import Request
from tests.support.images import REC, changed, note_on, on_other_side, tiny, with_pixels
from tests.support.postgresql import new_database, postgresql
from tests.support.simulation import SimulatedNode, simulated_pipeline

STUDY = tiny(REC).StudyInstanceUID
POSITIONS = [(side, view) for side in "RL" for view in ("CC", "MLO")]

# The node without each of its rules.
BREACHES = {
    "1: a version when the inputs change": lambda: patch(
        "cemnode.store.history.inputs.Inputs.differ_from", return_value=False
    ),
    "1: and only then": lambda: patch(
        "cemnode.store.history.inputs.Inputs.differ_from", return_value=True
    ),
    "2: numbers never go back": lambda: patch("cemnode.store.retention.bury"),
    "3: doubt stops the outbox": lambda: patch.object(
        outbox, "MAY_GO", outbox.Delivery.state == "pending"
    ),
    "3: a version cancels older ones": lambda: patch("cemnode.store.studies._cancel_unsent"),
    "4: what proved wrong is withdrawn": lambda: patch(
        "cemnode.service.versions.issuing.Issuer._withdrawal_kinds", return_value=set()
    ),
}

some = st.lists(st.integers(0, 11), min_size=1, max_size=4, unique=True)
CORRECTIONS = {
    "side": on_other_side,
    "patient": lambda image: changed(image, PatientID=f"{image.PatientID}'"[:6]),
    "accession": lambda image: changed(image, AccessionNumber=f"{image.AccessionNumber}'"[:6]),
    "window": lambda image: changed(image, WindowCenter=float(image.WindowCenter) + 5),
    "pixels": lambda image: with_pixels(image, image.pixel_array + 7),
    "nothing": lambda image: image,
}
corrections = st.tuples(
    st.sampled_from(list(CORRECTIONS)),
    st.none() | some,  # None for the whole study
    st.sampled_from(["same UIDs", "new UIDs", "note first", "note last"]),
)


class Hospital(RuleBasedStateMachine):
    """One study. The machine keeps its own record of what was sent and what an admin decided."""

    def __init__(self, pipeline, new_database):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.node = SimulatedNode(self.folder / "data", pipeline, new_database())
        self.current = []  # the images that the modality holds to be right
        self.sent = []  # every distinct object, with its file
        self.excluded = set()
        self.uids = iter(range(1, 10**6))
        self.is_withdrawn = False
        self.was_asked = False  # for a version, since the last one
        self.number = 0
        self.last_issued = None
        self.versions_by_uid = {}
        self.faults = []
        for pacs in self.node.destinations.values():
            pacs.on_store = self.check_on_arrival

    # What the modality and the PACS do.

    @initialize(count=st.integers(1, 4), is_delivered=st.booleans())
    def acquire_a_study(self, count, is_delivered):
        for position in POSITIONS[-count:]:
            self.acquire(position)
        self.analyse(is_quiet=True)
        if is_delivered:
            self.deliver()

    @rule(position=st.sampled_from(POSITIONS))
    def acquire(self, position):
        number = next(self.uids)
        stored = np.random.default_rng(number).integers(0, 30, (4, 4), np.uint16)
        stored[1, 2] = 40 + number * 370 % 900
        image = with_pixels(tiny(REC, *position, SOPInstanceUID=f"1.{number}"), stored)
        for keyword in ("PatientID", "AccessionNumber"):
            setattr(image, keyword, (self.current or [image])[-1].get(keyword))
        self.current.append(image)
        self.send(image)

    @rule(correction=corrections)
    def correct(self, correction):
        what, which, how = correction
        wrong = self.pick(self.current, which)
        right = [CORRECTIONS[what](image) for image in wrong]
        if how != "same UIDs":
            right = [changed(image, SOPInstanceUID=f"1.{next(self.uids)}") for image in right]
        note = [note_on(*wrong, SOPInstanceUID=f"2.{next(self.uids)}")]
        self.current = [image for image in self.current if image not in wrong] + right
        self.send(*{"note first": note + right, "note last": right + note}.get(how, right))

    @rule(which=some, title=st.sampled_from(["113001", "113038", "113039", "113000"]))
    def send_a_note(self, which, title):
        uid = f"2.{next(self.uids)}"
        listed = self.pick(self.current, which)
        self.send(note_on(*listed, title=title, SOPInstanceUID=uid, IssuerOfPatientID="archive"))

    @rule(name=st.sampled_from(["pacs", "archive"]), trouble=st.sampled_from(["down", "mute", ""]))
    def change_the_weather(self, name, trouble):
        self.node.destinations[name].is_up = trouble != "down"
        self.node.destinations[name].loses_answers = trouble == "mute"

    # What the node does.

    @rule(is_quiet=st.booleans())
    def analyse(self, is_quiet):
        self.node.analyse(is_quiet)
        history = self.node.data.studies.history(self.node.data.studies.find(STUDY))
        assert history.version >= self.number, "the version number went back"
        if history.version > self.number:
            issued = None if history.current.withdrawal else self.expected()
            assert self.was_asked or not issued or issued != self.last_issued, "a needless version"
            self.is_withdrawn &= not issued
            self.number = history.version
            self.last_issued = issued
            self.was_asked = False

    @rule(gives_up=st.booleans())
    def deliver(self, gives_up=False):
        self.node.deliver(patience_seconds=0 if gives_up else 3600)
        assert not self.faults, self.faults

    @rule(correction=corrections)
    def correct_during_a_delivery(self, correction):
        pacs = self.node.destinations["pacs"]

        def after_the_first_object(received):
            pacs.on_store = self.check_on_arrival
            self.check_on_arrival(received)
            self.correct(correction)

        pacs.on_store = after_the_first_object
        self.deliver()
        pacs.on_store = self.check_on_arrival

    @rule()
    def restart(self):
        self.node.restart()

    # What an admin does.

    @rule(command=st.sampled_from(["reprocess", "withdraw", "resend"]))
    def give_a_command(self, command):
        with suppress(CemnodeError):  # there may be no result to act on
            if command == "resend":
                self.node.data.outbox.resend(STUDY, self.node.config, "", "admin")
                return
            request = Request.AGAIN if command == "reprocess" else Request.WITHDRAW
            self.node.data.studies.request(STUDY, request, "admin")
            self.is_withdrawn |= command == "withdraw"
            self.was_asked = True

    @rule(which=some)
    def exclude(self, which):
        image = self.pick([image for image, _ in self.sent if image.Modality == "MG"], which)[0]
        self.node.data.disputes.exclude(STUDY, [image.SOPInstanceUID], "admin")
        same = [each for each, _ in self.sent if each.SOPInstanceUID == image.SOPInstanceUID]
        self.excluded |= set(map(self.key, same))

    @precondition(lambda self: any(image.held_for for image in self.stored()))
    @rule(keep=st.integers(1, 3))
    def resolve(self, keep):
        most = max(map(len, self.node.data.catalogue.detail(STUDY).disputes))
        self.node.data.disputes.resolve(STUDY, min(keep, most), "admin")
        spool = self.node.data.images.spool
        left = {spool.path(image.file).read_bytes() for image in self.stored()}
        self.sent = [(image, path) for image, path in self.sent if path.read_bytes() in left]
        self.was_asked = True

    @rule(forget=st.booleans())
    def delete_and_send_again(self, forget):
        self.let_all_be_quiet()
        self.node.data.retention.delete(STUDY, "admin", forget=forget)
        if forget:
            self.excluded.clear()
        self.was_asked = True
        self.node.receive(*(image for image, _ in self.sent))
        self.analyse(is_quiet=True)

    # What must hold.

    @rule()
    def let_all_be_quiet(self):
        for name in self.node.destinations:
            self.change_the_weather(name, "")
        self.analyse(is_quiet=True)
        if any(d.state == "failed" for d in self.node.data.catalogue.detail(STUDY).deliveries):
            self.give_a_command("resend")
        self.deliver()
        expected = self.expected()
        for name, pacs in self.node.destinations.items():
            by_patient = defaultdict(list)
            for each in pacs.reports:
                by_patient[each.patient_id].append(each)
            highest = [max(own, key=lambda each: each.version) for own in by_patient.values()]
            standing = [each for each in highest if not each.is_withdrawal]
            assert all(self.shows(each, expected) for each in standing), f"{name} is wrong"
            assert all(each.version == self.number for each in standing), f"{name} is behind"
            assert standing or not expected or self.is_withdrawn, f"{name} has no result"
        archive = self.node.destinations["archive"]
        rejected = {uid for each in archive.objects for uid in each.rejects}
        visible = [e for e in archive.reports if e.uid not in rejected and not e.is_withdrawal]
        assert all(each.version == self.number for each in visible), "a replaced object shows"

    def check_on_arrival(self, received):
        """A result leaves only while it is true, and is never one that was replaced."""
        identity = received.version, received.patient_id, received.text
        if self.versions_by_uid.setdefault(received.uid, identity) != identity:
            self.faults.append(f"an object of version {received.version} has changed")
        if received.is_withdrawal or received.rejects:
            return
        if received.version != self.number or not self.shows(received, self.expected()):
            self.faults.append(f"version {received.version} left when it no longer held")

    def expected(self):
        """What `cemnode analyze` makes of the objects that no admin has excluded or deleted."""
        paths = [path for image, path in self.sent if self.key(image) not in self.excluded]
        analysis = paths and self.node.pipeline.analyse(list(map(ImageFile.read, paths)))
        if not (analysis and analysis.result.is_reportable):
            return None
        result = analysis.result
        listing = analysis.subject.header.listing
        uids = sorted(view.recombined_uid for view in result.views)
        gaps = sorted((gap.laterality, gap.view, gap.code) for gap in result.not_assessed)
        return listing.patient_id, listing.accession, headline(result), uids, gaps

    def shows(self, received, expected):
        identity = received.patient_id, received.accession
        return expected and identity == expected[:2] and expected[2] in received.text

    def send(self, *images):
        for image in images:
            if all(image != earlier for earlier, _ in self.sent):
                (path,) = write_study([image], self.folder / str(next(self.uids)))
                self.sent.append((image, path))
        self.node.receive(*images)

    def stored(self):
        study = self.node.data.studies.find(STUDY)
        return self.node.data.images.of(study) if study else []

    def pick(self, images, which):
        return [images[n] for n in sorted({n % len(images) for n in which or range(len(images))})]

    def key(self, image):
        return image.SOPInstanceUID, image.get("ImageLaterality"), image.PatientID

    def teardown(self):
        try:
            if self.sent:
                self.let_all_be_quiet()
        finally:
            self.node.close()
            shutil.rmtree(self.folder)


def run(new_database, examples, steps, random_seed=0, shrink=False):
    """Raises `AssertionError` at a fault. `new_database` gives the keys of `[node]` for one."""
    pipeline = simulated_pipeline()
    options = settings(
        max_examples=examples,
        stateful_step_count=steps,
        deadline=None,
        database=None,
        derandomize=False,
        report_multiple_bugs=False,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    machine = seed(random_seed)(lambda: Hospital(pipeline, new_database))
    run_state_machine_as_test(machine, settings=options)


def fault_without(breach, examples=200, steps=10):
    """The fault that the machine finds in a node without one of its rules, or None."""
    try:
        with BREACHES[breach]():
            run(dict, examples, steps)
    except AssertionError as fault:
        return str(fault).splitlines()[0]
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"examples": 300, "steps": 30, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    logging.getLogger("cemnode").setLevel(logging.CRITICAL)
    numbers = vars(parser.parse_args()).values()
    run(dict, *numbers, shrink=True)
    print("SQLite: no fault", flush=True)
    with postgresql() as port:
        run(lambda: {"database_url": new_database(port)}, *numbers, shrink=True)
    print("PostgreSQL: no fault", flush=True)
    for breach in BREACHES:
        fault = fault_without(breach)
        assert fault, f"no fault was found without rule {breach}"
        print(f"Without rule {breach}: {fault}", flush=True)


if __name__ == "__main__":
    main()
