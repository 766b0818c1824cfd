"""A node in the test's own process, between DCMTK's storescu and storescp."""

from contextlib import ExitStack, contextmanager

from pydicom import uid
from pynetdicom import evt

from cemnode.cli.serve import running
from cemnode.config import read_config
from cemnode.net.entity import application_entity, connection_of, hang_up
from cemnode.phantom.study import write_study
from cemnode.reports.kinds import SOP_CLASSES
from tests.support.peers import LOOPBACK, free_port, storescp, storescu, wait_for, write_config


class Started:
    def __init__(self, node, console, config, folder, received):
        self.console = console
        self.port, self.data, self.metrics = node.port, node.data, node.metrics
        self.config, self.folder, self.received = config, folder, received
        self.pacs_port = config.destinations[0].port

    def offer(self, *images, options=(), **titles):
        """What storescu says."""
        paths = write_study(images, self.folder / "sent")
        return storescu(self.port, paths, "-v", *options, **titles)

    def send(self, *images):
        sent = self.offer(*images)
        assert sent.stderr.count("Store Response (Success)") == len(images), sent.stderr

    def arguments(self, *words):
        """A command line for this node."""
        return [*map(str, words), "--config", str(self.folder / "node.toml")]

    def analysed(self):
        wait_for(lambda: not self.data.studies.waiting())

    def settled(self):
        self.analysed()
        wait_for(lambda: not self.data.outbox.pending_destinations())
        return self.received()

    def study(self, image):
        return self.data.studies.find(image.StudyInstanceUID)

    def result(self, image):
        return self.data.studies.result(self.study(image))

    def trail(self, image):
        return [event.action for event in self.data.audit.events(image.StudyInstanceUID)]

    def files(self):
        return list(self.config.node.data_dir.glob("*/*/*"))


@contextmanager
def started(folder, quiet_seconds=600, with_pacs=True, pacs_port=None, **tables):
    pacs_port = pacs_port or free_port()
    tables["limits"] = {"workers": 1} | tables.get("limits", {})
    config = read_config(write_config(folder, free_port(), pacs_port, quiet_seconds, **tables))
    with ExitStack() as stack:
        received = with_pacs and stack.enter_context(storescp(folder / "pacs", pacs_port))
        yield Started(*stack.enter_context(running(config)), config, folder, received)


@contextmanager
def scripted_pacs(port, store, sop_classes=None):
    """A destination whose answers the test decides. It takes Implicit VR only."""
    pacs = application_entity("PACS")
    for sop_class in sop_classes or SOP_CLASSES.values():
        pacs.add_supported_context(sop_class, uid.ImplicitVRLittleEndian)
    server = pacs.start_server((LOOPBACK, port), False, evt_handlers=[(evt.EVT_C_STORE, store)])
    try:
        yield
    finally:
        server.shutdown()
        for association in pacs.active_associations:
            hang_up(connection_of(association))


def reports(objects):
    return sorted((o for o in objects if o.Modality == "SR"), key=lambda o: o.SeriesNumber)
