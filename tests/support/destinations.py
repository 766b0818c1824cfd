"""Destinations whose answers and speed a test decides."""

import json
import socket
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydicom import Dataset, uid

from cemnode.net.destinations import sender_for
from cemnode.net.entity import hang_up
from tests.support.peers import LOOPBACK

STORED = json.dumps({"00081199": {"Value": [{}]}})


def failed(reason):
    return json.dumps({"00081198": {"Value": [{"00081197": {"vr": "US", "Value": [reason]}}]}})


def key_object(folder, size=2):
    """The path of a file of about that size, in a SOP class that no analysis produces."""
    dataset = Dataset()
    dataset.SOPClassUID = uid.KeyObjectSelectionDocumentStorage
    dataset.SOPInstanceUID = uid.generate_uid()
    dataset.EncapsulatedDocument = bytes(size)
    path = folder / f"{dataset.SOPInstanceUID}.dcm"
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.save_as(path, enforce_file_format=True)
    return path


def deliverer(to):
    """A function that sends a `key_object` on a new connection of one sender, as a courier does."""
    sender = sender_for("CEMNODE", to)

    def deliver(path):
        with sender.connect([uid.KeyObjectSelectionDocumentStorage]) as send:
            send(path, uid.KeyObjectSelectionDocumentStorage)

    return deliver


def accepting_tls(keys):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*keys)
    return context


@contextmanager
def answering(status, body, location="", keys=None, delay=0):
    """An HTTP server. Yields its URL and the headers of the requests that it got whole."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            with suppress(OSError):  # the client may have given up
                length = int(self.headers.get("Content-Length", 0))
                if len(self.rfile.read(length)) == length:
                    seen.append(self.headers)
                time.sleep(delay)
                self.send_response(status)
                self.send_header("Location", location)
                self.end_headers()
                self.wfile.write(body.encode())

        do_GET = do_POST

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        if keys:
            server.socket = accepting_tls(keys).wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"{'https' if keys else 'http'}://{LOOPBACK}:{server.server_port}", seen
        finally:
            server.shutdown()


@contextmanager
def slow_link(port, bytes_per_second, stall_after=float("inf")):
    """Yields a port that relays one connection to `port`, with the way there throttled."""
    ends = []

    def carry(source, target, rate, limit):
        began = time.monotonic()
        count = 0
        with suppress(OSError):
            while count < limit and (data := source.recv(1 << 16)):
                target.sendall(data)
                count += len(data)
                time.sleep(max(0, began + count / rate - time.monotonic()))
            if count < limit:
                target.shutdown(socket.SHUT_WR)

    def relay():
        with suppress(OSError):
            ends.append(entrance.accept()[0])
            ends.append(socket.create_connection((LOOPBACK, port)))
            unlimited = float("inf")
            threading.Thread(target=carry, args=[*ends[::-1], unlimited, unlimited]).start()
            carry(*ends, bytes_per_second, stall_after)

    with socket.create_server((LOOPBACK, 0)) as entrance:
        entrance.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
        threading.Thread(target=relay, daemon=True).start()
        try:
            yield entrance.getsockname()[1]
        finally:
            for end in ends:
                hang_up(end)
                end.close()
