"""A real Keycloak on loopback with the realm that labrack ships, and a person at its login page."""

import base64
import hashlib
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from functools import cached_property
from html.parser import HTMLParser
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2
from judges.outside_programs import ROOT, installed
from lab import free_port

REALM_FILE = ROOT / "deploy/keycloak/labrack-realm.json"
# Never fetched: the tests only ask Keycloak whether it would send a browser there.
PUBLIC_URL = "https://lab.example.org"
UNSET_URL = "${LABRACK_PUBLIC_URL:http://127.0.0.1:8000}"
PASSWORD = secrets.token_urlsafe()
ADMIN_ONLY = "file_delete"
"""The tool that `lab_with_login` keeps from scientists."""


@contextmanager
def running_keycloak(home, sites):
    """Whatever Keycloak would fetch, it asks of `sites`, a `MakersSites`."""
    distribution = installed("keycloak/installed", "keycloak.sh").parent
    for name in ("bin", "conf"):
        shutil.copytree(distribution / name, home / name)
    (home / "lib").symlink_to(distribution / "lib")
    (home / "data/import").mkdir(parents=True)
    shutil.copy(REALM_FILE, home / "data/import")

    port = free_port()
    # Java then knows no other name, and asks no name server.
    (home / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    java = "-Xms512m -Xmx1g -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    environment = os.environ | {
        "LABRACK_PUBLIC_URL": PUBLIC_URL,
        "KC_BOOTSTRAP_ADMIN_USERNAME": "admin",
        "KC_BOOTSTRAP_ADMIN_PASSWORD": PASSWORD,
        "KC_HTTP_ENABLED": "true",
        "KC_HTTP_HOST": "127.0.0.1",
        "KC_HTTP_PORT": str(port),
        "KC_HOSTNAME": f"http://127.0.0.1:{port}",
        "KC_CACHE": "local",
        "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={home}/no-bus",
        "JAVA_OPTS": f"{java} -Djdk.net.hosts.file={home}/hosts",
        "KC_SPI_CONNECTIONS_HTTP_CLIENT__DEFAULT__PROXY_MAPPINGS": f".*;{sites.proxy_url}",
        "KC_TRUSTSTORE_PATHS": str(sites.certificate),
    }
    log_file = home / "keycloak.log"
    with log_file.open("w") as log:
        process = subprocess.Popen(
            [home / "bin/kc.sh", "start", "--optimized", "--import-realm"],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, verify=False) as http:
            while not _serves_realm(http):
                assert process.poll() is None, log_file.read_text()
                time.sleep(0.25)
            yield Keycloak(http)
    finally:
        if process.poll() is None:
            # The script runs Java as its child, and the database is only in memory.
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _serves_realm(http):
    try:
        return http.get("/realms/labrack").is_success
    except httpx2.TransportError:
        return False


class Keycloak:
    def __init__(self, http, realm="labrack"):
        self.http, self.realm = http, realm
        self.issuer = str(http.base_url.join(f"/realms/{realm}"))
        self._admin_token, self._renew_at = "", 0

    @cached_property
    def metadata(self):
        return self.http.get(f"{self.issuer}/.well-known/openid-configuration").json()

    def import_realm(self, file, name):
        """Another realm in the same server."""
        self._as_admin(
            "POST",
            "/admin/realms",
            json.loads(file.read_text().replace(UNSET_URL, PUBLIC_URL)) | {"realm": name},
        )
        return Keycloak(self.http, name)

    def admin(self, method, path, body=None):
        return self._as_admin(method, f"/admin/realms/{self.realm}{path}", body)

    def _as_admin(self, method, path, body):
        if time.monotonic() > self._renew_at:
            login = {"client_id": "admin-cli", "username": "admin", "password": PASSWORD}
            granted = self.http.post(
                "/realms/master/protocol/openid-connect/token",
                data={"grant_type": "password", **login},
            ).json()
            self._admin_token = granted["access_token"]
            self._renew_at = time.monotonic() + granted["expires_in"] / 2
        headers = {"authorization": f"Bearer {self._admin_token}"}
        reply = self.http.request(method, path, json=body, headers=headers)
        assert reply.is_success, reply.text
        return reply

    def add_user(self, name, *groups):
        """Returns the user's id, which is the `sub` of their tokens."""
        user = {
            "username": name,
            "firstName": name.title(),
            "lastName": "Test",
            "email": f"{name}@example.org",
            "enabled": True,
            "groups": groups,
            "credentials": [{"type": "password", "value": PASSWORD}],
        }
        return self.admin("POST", "/users", user).headers["location"].rpartition("/")[2]

    def register(self, **metadata):
        """Dynamic registration, as an MCP client sends it."""
        usual = {
            "client_name": "A test client",
            "grant_types": ["authorization_code", "refresh_token"],
            "token_endpoint_auth_method": "none",
        }
        return self.http.post(self.metadata["registration_endpoint"], json=usual | metadata)

    def authorization_url(self, client_id="labrack", **query):
        query = {"response_type": "code", "client_id": client_id, **query}
        given = {key: value for key, value in query.items() if value}
        return str(httpx2.URL(self.metadata["authorization_endpoint"], params=given))

    def grant(self, grant_type, client_id="labrack", **form):
        form = {"grant_type": grant_type, "client_id": client_id, **form}
        given = {key: value for key, value in form.items() if value}
        return self.http.post(self.metadata["token_endpoint"], data=given)

    def log_in(
        self,
        browser,
        client_id="labrack",
        callback="http://localhost/",
        scope="openid",
        resource=None,
        **credentials,
    ):
        """The tokens of an authorization-code login."""
        verifier = secrets.token_urlsafe(48)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
        url = self.authorization_url(
            client_id,
            redirect_uri=callback,
            scope=scope,
            resource=resource,
            code_challenge=challenge.decode().rstrip("="),
            code_challenge_method="S256",
        )
        answer = httpx2.URL(browser.log_in(url)).params
        assert "code" in answer, answer
        proof = {
            "code": answer["code"],
            "code_verifier": verifier,
            "resource": resource,
            **credentials,
        }
        reply = self.grant("authorization_code", client_id, redirect_uri=callback, **proof)
        assert reply.is_success, reply.text
        return reply.json()


class Form(HTMLParser):
    """The address and hidden fields of the form on one of Keycloak's pages."""

    def __init__(self, page):
        super().__init__()
        self.action, self.names, self.hidden = None, set(), {}
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "form":
            self.action = attributes["action"]
        elif tag in ("input", "button") and "name" in attributes:
            self.names.add(attributes["name"])
            if attributes.get("type") == "hidden":
                self.hidden[attributes["name"]] = attributes.get("value", "")


class Browser(httpx2.Client):
    """Stands in for a person's browser: it keeps cookies, logs in and gives consent."""

    def __init__(self, name):
        # Browsers send Secure cookies to loopback, and Keycloak relies on that.
        jar = CookieJar(DefaultCookiePolicy(secure_protocols=("http", "https")))
        super().__init__(cookies=jar, timeout=60, verify=False)
        self.name = name
        self.asked = []

    def log_in(self, authorization_url):
        """Returns the address that Keycloak sends the browser on to, without going there."""
        reply = self.get(authorization_url)
        for _ in range(6):
            if reply.is_redirect:
                target = reply.headers["location"]
                if "/login-actions/" not in target:
                    return target
                reply = self.get(target)
                continue
            form = Form(reply.text)
            if "password" in form.names:
                self.asked.append("password")
                answer = {"username": self.name, "password": PASSWORD}
            else:
                assert "accept" in form.names, reply.text
                self.asked.append("consent")
                answer = {"accept": "Yes"}
            reply = self.post(reply.url.join(form.action), data=form.hidden | answer)
        raise AssertionError(f"Keycloak keeps asking: {self.asked}")
