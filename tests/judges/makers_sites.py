"""A test double for the sites of the clients' makers: Keycloak's HTTP proxy, on loopback.

It passes nothing on. It answers for every host itself, from `pages`, and notes what was asked.
"""

import json
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOSTS = ["claude.ai", "chatgpt.com", "vscode.dev", "insiders.vscode.dev", "elsewhere.example.org"]


class MakersSites(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.proxy_url = f"http://127.0.0.1:{self.server_port}"
        self.pages = {}
        """By URL: a JSON document, or the address that it redirects to."""
        self.asked = []
        self.certificate = folder / "sites.pem"
        self.tls = _tls_context(self.certificate, folder / "sites.key")
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    origin = ""

    def do_CONNECT(self):
        self.origin = f"https://{self.path.removesuffix(':443')}"
        self.send_response(200)
        self.end_headers()
        try:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        except OSError:
            self.server.asked.append(self.origin)
            return
        with self.request:
            self.setup()
            self.handle_one_request()

    def do_GET(self):
        self.server.asked.append(url := self.origin + self.path)
        page = self.server.pages.get(url)
        body = json.dumps(page).encode()
        self.send_response(404 if page is None else 302 if isinstance(page, str) else 200)
        if isinstance(page, str):
            self.send_header("location", page)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _tls_context(certificate, key_file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test double"), timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName(map(x509.DNSName, HOSTS)), False)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    certificate.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key_file)
    return context
