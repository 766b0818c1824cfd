# The node, and Orthanc with its OHIF viewer. docs/install.md says how to start them.
# Every port is published on loopback only.

name: cemnode

services:
  cemnode:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      CEMNODE_SOURCES__ORTHANC__AE_TITLE: ORTHANC
      CEMNODE_DESTINATIONS__PACS__AE_TITLE: ORTHANC
      CEMNODE_DESTINATIONS__PACS__HOST: orthanc
      CEMNODE_DESTINATIONS__PACS__PORT: "4242"
      CEMNODE_CONSOLE__HOST: 0.0.0.0
      CEMNODE_CONSOLE__PASSWORD: ${CONSOLE_PASSWORD:?choose one in docker/.env}
      CEMNODE_ORTHANC__URL: http://orthanc:8042
      CEMNODE_ORTHANC__USER: admin
      CEMNODE_ORTHANC__PASSWORD: ${ORTHANC_PASSWORD:?choose one in docker/.env}
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - node-data:/var/lib/cemnode
    tmpfs: /tmp
    read_only: true
    init: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    stop_grace_period: 40s
    restart: unless-stopped

  orthanc:
    image: orthancteam/orthanc:${ORTHANC_VERSION:-latest}
    environment:
      DICOM_WEB_PLUGIN_ENABLED: "true"
      OHIF_PLUGIN_ENABLED: "true"
      ORTHANC_JSON: |
        {
          "DicomAet": "ORTHANC",
          "AuthenticationEnabled": true,
          "RegisteredUsers": {"admin": "${ORTHANC_PASSWORD:?choose one in docker/.env}"},
          "DicomModalities": {"cemnode": ["CEMNODE", "cemnode", 11112]},
          "LuaScripts": ["/etc/cemnode/orthanc-routing.lua"],
          "OHIF": {"DataSource": "dicom-web"}
        }
    ports:
      - 127.0.0.1:4242:4242
      - 127.0.0.1:8042:8042
    volumes:
      - orthanc-data:/var/lib/orthanc/db
      - ../conf/orthanc-routing.lua:/etc/cemnode/orthanc-routing.lua:ro
    restart: unless-stopped

volumes:
  node-data:
  orthanc-data:
