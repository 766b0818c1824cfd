"""The prebuilt OHIF viewer, reading from Orthanc's DICOMweb plug-in."""

import json
from urllib.parse import urlsplit

DICOM_WEB = "/dicom-web"
CONFIG = {
    "routerBasename": "/",
    "extensions": [],
    "modes": [],
    "showStudyList": True,
    "maxNumberOfWebWorkers": 1,
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "orthanc",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "orthanc",
            "configuration": {
                "qidoRoot": DICOM_WEB,
                "wadoRoot": DICOM_WEB,
                "qidoSupportsIncludeField": True,
                "imageRendering": "wadors",
                "thumbnailRendering": "wadors",
                "enableStudyLazyLoad": True,
                "omitQuotationForMultipartRequest": True,
            },
        }
    ],
}


def open_study(page, dist, orthanc_url, study_uid):
    """The viewer's files are given Orthanc's origin, as a reverse proxy would."""

    def answer(route):
        path = urlsplit(route.request.url).path
        if path == "/app-config.js":
            route.fulfill(body=f"window.config = {json.dumps(CONFIG)}")
        else:
            file = dist / path.lstrip("/")
            route.fulfill(path=file if file.is_file() else dist / "index.html")

    page.context.route(lambda url: url.startswith(orthanc_url) and DICOM_WEB not in url, answer)
    page.add_init_script("localStorage.shownTours = JSON.stringify(['basicViewerTour'])")
    page.goto(f"{orthanc_url}/viewer?StudyInstanceUIDs={study_uid}")
