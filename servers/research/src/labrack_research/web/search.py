"""Web search, by ddgs, SearXNG or Brave."""

import logging
from contextlib import AbstractContextManager
from typing import Any, Literal

from labrack_research.markup import plain_text
from labrack_research.net.rate_limit import ServiceRateLimit
from labrack_research.net.service import Service, connect
from labrack_research.settings import Brave, Endpoint, SearXng, Web
from labrack_shared import Call, ConfigError, InvalidInput, Rows, Unavailable, shorten, timestamp

log = logging.getLogger(__name__)

Period = Literal["day", "week", "month", "year"]
Hit = tuple[str, str, str]
COLUMNS = ("title", "url", "snippet")
SEARXNG_PAGES = 3
BRAVE_CHARACTERS, BRAVE_WORDS = 400, 50
# ddgs says this both when engines find nothing and when they all refuse the request.
# A query that always has hits tells the two apart.
DDGS_NOTHING = "No results found."
DDGS_CONTROL = "protein structure"


def search(call: Call, query: str, period: Period | None, limit: int) -> dict[str, Any]:
    choice = call.settings[Web].search
    if choice == "searxng" or (choice == "auto" and call.settings[SearXng].url):
        source, found = "SearXNG", _searxng(call, query, period, limit)
    elif choice == "brave" or (choice == "auto" and call.settings[Brave].api_key):
        source, found = "Brave Search", _brave(call, query, period, limit)
    else:
        source, found = "ddgs", _ddgs(call, query, period, limit)
    hits = {url: (title, url, text) for title, url, text in found}
    rows = [dict(zip(COLUMNS, hit, strict=True)) for hit in hits.values()][:limit]
    results = Rows(rows, COLUMNS, "web_search.tsv", brief=_brief)
    return {"results": results, "returned": len(rows), "source": source, "fetched_at": timestamp()}


def _brief(row: dict[str, str]) -> dict[str, str]:
    return row | {"snippet": shorten(row["snippet"], 400)}


def _ddgs(call: Call, query: str, period: Period | None, limit: int) -> list[Hit]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    unanswered = Unavailable(
        "The search engines behind ddgs did not answer.",
        "Try again later. An administrator can set up SearXNG or Brave instead.",
    )

    def ask(text: str, **options: Any) -> list[Hit]:
        ServiceRateLimit(call, "ddgs", 1 / call.settings[Web].searches_per_second).wait()
        try:
            found = DDGS().text(text, **options)
            return [(hit["title"], hit["href"], hit["body"]) for hit in found]
        except (DDGSException, KeyError) as error:
            if str(error) == DDGS_NOTHING:
                return []
            log.warning("ddgs failed: %s", type(error).__name__)
            raise unanswered from None

    hits = ask(query, timelimit=period and period[0], max_results=limit)
    if not hits and not ask(DDGS_CONTROL, max_results=1):
        raise unanswered
    return hits


def _searxng(call: Call, query: str, period: Period | None, limit: int) -> list[Hit]:
    if not (url := call.settings[SearXng].url):
        raise ConfigError("web.search is searxng, but searxng.url is not set.")
    hits: list[Hit] = []
    with _connect(call, "SearXNG", url, error_text=lambda body: body["error"]) as service:
        for page in range(1, SEARXNG_PAGES + 1):
            asked = {"q": query, "format": "json", "pageno": page, "time_range": period}
            response = service.request("/search", params=asked, accept=[403])
            if response.status_code == 403:
                raise Unavailable(
                    "SearXNG refuses to answer in JSON.",
                    "Ask the administrator to add json to search.formats in its settings.yml.",
                )
            body = response.json()
            known = {url for _, url, _ in hits}
            new = [hit for hit in body["results"] if hit["url"] not in known]
            hits += [(hit["title"], hit["url"], hit.get("content") or "") for hit in new]
            if not hits and (silent := body.get("unresponsive_engines")):
                names = shorten(", ".join(": ".join(engine) for engine in silent), 400)
                raise Unavailable(f"SearXNG's engines did not answer ({names}).")
            if not new or len(hits) >= limit:
                break
    return hits


def _brave(call: Call, query: str, period: Period | None, limit: int) -> list[Hit]:
    brave = call.settings[Brave]
    if brave.api_key is None:
        raise ConfigError("web.search is brave, but brave.api_key is not set.")
    if len(query) > BRAVE_CHARACTERS or len(query.split()) > BRAVE_WORDS:
        raise InvalidInput(f"Brave takes {BRAVE_CHARACTERS} characters in {BRAVE_WORDS} words.")
    asked = {"q": query, "count": limit, "freshness": period and f"p{period[0]}"}
    key = brave.api_key.get_secret_value()
    headers = {"X-Subscription-Token": key, "Accept": "application/json"}
    with _connect(call, "Brave Search", brave.url) as service:
        # A redirect would take the key along.
        response = service.request(
            "", params=asked, headers=headers, allow_redirects=False, accept=[401, 403, 422]
        )
        if response.status_code != 200:
            raise Unavailable(
                f"Brave Search refused the key or the query (HTTP {response.status_code}).",
                "Ask the administrator to check brave.api_key.",
            )
        body = response.json()
        if body["type"] != "search":
            raise ValueError("Not a search result")
        return [
            (plain_text(hit["title"]), hit["url"], plain_text(hit.get("description", "")))
            for hit in (body["web"]["results"] if "web" in body else [])
        ]


def _connect(call: Call, name: str, url: str, **options: Any) -> AbstractContextManager[Service]:
    """Searches are not cached: their results change, and Brave's plans can forbid it."""
    endpoint = Endpoint(url=url, requests_per_second=call.settings[Web].searches_per_second)
    return connect(call, name, endpoint, cached=False, **options)
