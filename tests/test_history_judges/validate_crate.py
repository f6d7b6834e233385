"""Print roc-validator's verdict on each crate: `validate_crate.py CACHE CRATE...`.

It runs in .cache/crate-validator, and offline: the one document that the validator needs is put in
its cache first, and any use of the network is an error.
"""

import io
import json
import sys
from importlib.metadata import distribution

import requests
import requests_cache
import urllib3
from rocrate_validator import services
from rocrate_validator.models import ValidationSettings

CONTEXT = distribution("rocrate").locate_file("rocrate/data/ro-crate.jsonld").read_bytes()


def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        raise RuntimeError(f"The validator tried {event}{arguments}")


class InstalledContext(requests.adapters.HTTPAdapter):
    def send(self, request, **_):
        headers = {"Content-Type": "application/ld+json"}
        raw = urllib3.HTTPResponse(
            io.BytesIO(CONTEXT), headers, 200, preload_content=False, request_url=request.url
        )
        return self.build_response(request, raw)


def verdict(crate, cache):
    settings = ValidationSettings(
        rocrate_uri=crate,
        profile_identifier="process-run-crate",
        requirement_severity="RECOMMENDED",
        offline=True,
        cache_path=cache,
    )
    result = services.validate(settings)
    return {
        "issues": [
            [issue.severity.name, issue.message, str(issue.violatingEntity)]
            for issue in result.get_issues()
        ],
        "checked": sorted(check.identifier for check in result.executed_checks),
        "skipped": sorted(check.identifier for check in result.skipped_checks),
    }


if __name__ == "__main__":
    sys.addaudithook(refuse_network)
    cache, *crates = sys.argv[1:]
    with requests_cache.CachedSession(cache) as session:
        session.mount("https://", InstalledContext())
        session.get(json.loads(CONTEXT)["@id"])
    print(json.dumps([verdict(crate, cache) for crate in crates]))
