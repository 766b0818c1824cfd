"""What the node asks of Orthanc's REST interface."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from functools import partial

from orthanc_api_client import OrthancApiClient, exceptions
from pydicom import Dataset
from pydicom.datadict import dictionary_VR, tag_for_keyword

from cemnode.config.peers import OrthancSettings
from cemnode.errors import CemnodeError

TIMEOUT_SECONDS = (10, 600)  # to connect; to answer, which may wait for a whole transfer


@dataclass(frozen=True)
class Orthanc:
    client: OrthancApiClient
    modality: str

    @property
    def ae_title(self) -> str:
        return self.client.get_json("system")["DicomAet"]

    def register(self, ae_title: str, host: str, port: int, tls: bool) -> None:
        # It may store nothing but results, and has no business with Orthanc's other services.
        denied = dict.fromkeys(("AllowFind", "AllowGet", "AllowMove"), False)
        entry = {"AET": ae_title, "Host": host, "Port": port, "UseDicomTls": tls} | denied
        self.client.modalities.configure(self.modality, entry)

    def reaches_the_node(self) -> bool:
        try:
            self.client.post(f"modalities/{self.modality}/echo", json={})
        except exceptions.HttpError:
            return False
        return True

    def mammography_studies(self, day: date) -> dict[str, str]:
        """Their UIDs, by Orthanc's identifier."""
        query = {"StudyDate": day.strftime("%Y%m%d"), "ModalitiesInStudy": "MG"}
        found = self.client.studies.find(query)
        return {study.orthanc_id: study.dicom_id for study in found}

    def headers(self, study: str) -> dict[str, Dataset]:
        """The text attributes of each instance, by Orthanc's identifier."""
        instances = self.client.get_json(f"studies/{study}/instances-tags?simplify")
        return {instance: _as_dataset(tags) for instance, tags in instances.items()}

    def send(self, instances: Sequence[str]) -> None:
        self.client.modalities.send(self.modality, list(instances))


@contextmanager
def open_orthanc(settings: OrthancSettings) -> Iterator[Orthanc]:
    with closing(OrthancApiClient(settings.url + "/", headers=settings.headers)) as client:
        # The client has no setting for these: no proxy, a site's own authority, and a timeout.
        session = client._http_session
        session.trust_env, session.verify = False, str(settings.authority or "") or True
        session.request = partial(session.request, timeout=TIMEOUT_SECONDS)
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
                f"cannot reach Orthanc at {settings.url}; check url under [orthanc]"
            ) from error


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
