"""What the node asks of Orthanc's REST interface."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

from orthanc_api_client import OrthancApiClient, exceptions
from pydicom import Dataset
from pydicom.datadict import dictionary_VR, tag_for_keyword

from cemnode.config.peers import ClientTls, OrthancSettings
from cemnode.errors import CemnodeError
from cemnode.net.tls import client_context

TIMEOUT_SECONDS = (10, 600)  # to connect; to answer, which may wait for a whole transfer


@dataclass(frozen=True)
class Orthanc:
    """An Orthanc server, in which the node has the name `modality`."""

    client: OrthancApiClient
    modality: str

    @property
    def ae_title(self) -> str:
        """The title that Orthanc calls with."""
        return self.client.get_json("system")["DicomAet"]

    def register(self, ae_title: str, host: str, port: int, tls: bool) -> None:
        """Add the node to Orthanc's modalities, or replace its entry."""
        # It may store nothing but results, and has no business with Orthanc's other services.
        denied = dict.fromkeys(("AllowFind", "AllowGet", "AllowMove"), False)
        entry = {"AET": ae_title, "Host": host, "Port": port, "UseDicomTls": tls} | denied
        self.client.modalities.configure(self.modality, entry)

    def reaches_the_node(self) -> bool:
        """Whether Orthanc's C-ECHO to the node succeeds."""
        try:
            self.client.post(f"modalities/{self.modality}/echo", json={})
        except exceptions.HttpError:
            return False
        return True

    def mammography_studies(self, day: date) -> dict[str, str]:
        """The UIDs of that day's MG studies, by Orthanc's identifier."""
        query = {"StudyDate": day.strftime("%Y%m%d"), "ModalitiesInStudy": "MG"}
        found = self.client.studies.find(query)
        return {study.orthanc_id: study.dicom_id for study in found}

    def headers(self, study: str) -> dict[str, Dataset]:
        """The text attributes of each instance, by Orthanc's identifier."""
        instances = self.client.get_json(f"studies/{study}/instances-tags?simplify")
        return {instance: _as_dataset(tags) for instance, tags in instances.items()}

    def send(self, instances: Sequence[str]) -> None:
        """Have Orthanc store these instances on the node, and wait until it has."""
        self.client.modalities.send(self.modality, list(instances))


@contextmanager
def open_orthanc(settings: OrthancSettings) -> Iterator[Orthanc]:
    """Yield the configured Orthanc. Its client's errors leave the context as `CemnodeError`."""
    with closing(OrthancApiClient(settings.url + "/")) as client:
        _configure_session(client, settings)
        try:
            yield Orthanc(client, settings.modality)
        except (exceptions.NotAuthorized, exceptions.Forbidden) as error:
            raise CemnodeError("Orthanc refused the user and password under [orthanc]") from error
        except exceptions.HttpError as error:
            raise CemnodeError(
                f"Orthanc answered {error.url} with HTTP {error.http_status_code}"
            ) from error
        except exceptions.OrthancApiException as error:
            raise CemnodeError(
                f"cannot reach Orthanc at {settings.url}; "
                "check url, and for https authority, under [orthanc]"
            ) from error


def _configure_session(client: OrthancApiClient, settings: OrthancSettings) -> None:
    """The client has no public way to set a timeout or a TLS context, or to shun proxies."""

    def authorize(request: Any) -> Any:
        request.headers.update(settings.headers)
        return request

    session = client._http_session
    session.auth = authorize
    session.trust_env = False
    session.request = partial(session.request, timeout=TIMEOUT_SECONDS)
    if settings.url.startswith("https:"):
        context = client_context(ClientTls(authority=settings.authority))
        adapter = session.get_adapter(settings.url)
        adapter.init_poolmanager(1, 1, ssl_context=context)
        # It would repeat a failed handshake ten times, over three minutes.
        adapter.max_retries = adapter.max_retries.new(other=0)
    if settings.authority:
        session.verify = str(settings.authority)  # or requests adds the public authorities


def _as_dataset(tags: dict[str, object]) -> Dataset:
    dataset = Dataset()
    for keyword, value in tags.items():
        if (
            isinstance(value, str)
            and (tag := tag_for_keyword(keyword))
            and dictionary_VR(tag) != "SQ"
        ):
            dataset.add_new(tag, "UC", value)  # text of any length, which splits at backslashes
    return dataset
