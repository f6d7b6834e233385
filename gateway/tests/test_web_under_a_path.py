"""The page behind a proxy that serves the gateway under a path, and takes that path off."""

import asyncio
from urllib.parse import urljoin

from gateway_rig import RunningGateway, as_drawn
from lxml import html
from starlette.responses import Response

from labrack_cli.application import build_gateway
from labrack_shared.protocol.listening import listen

PATH = "/lab/rack"


def behind_a_proxy(app):
    async def proxy(scope, receive, send):
        if scope["type"] != "http":
            await app(scope, receive, send)
        elif scope["path"].startswith(f"{PATH}/"):
            await app(scope | {"path": scope["path"].removeprefix(PATH)}, receive, send)
        else:
            await Response("Another application", 418)(scope, receive, send)

    return proxy


def test_every_address_and_the_cookie_stay_under_the_path(rig):
    listener = listen("127.0.0.1", 0)
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    gateway = build_gateway(rig.settings(public_url=f"{origin}{PATH}/", servers=rig.built_in()))
    gateway.app = behind_a_proxy(gateway.app)
    site = rig.stack.enter_context(RunningGateway(rig.portal, gateway, listener))
    rig.portal.call(asyncio.wait_for, gateway.wait_ready(), 30)

    browser = site.browser(origin=origin)
    (form,) = html.fromstring(browser.get(f"{PATH}/sessions").text).forms
    typed = dict(form.form_values()) | {"token": site.token("root", ["admin"])}
    assert browser.post(form.action, data=typed).url == f"{origin}{PATH}/sessions"
    assert "cookie" not in browser.get("/other").request.headers
    login = as_drawn(browser.get(f"{PATH}/"))
    browser.put(
        f"{PATH}/v1/files/gels/a.png", params=login, content=b"synthetic"
    ).raise_for_status()

    seen, waiting = set(), {f"{origin}{PATH}/"}
    while waiting:
        seen.add(url := waiting.pop())
        response = browser.get(url).raise_for_status()
        if response.headers["content-type"].startswith("text/html"):
            page = html.fromstring(response.text)
            waiting |= {urljoin(url, to) for to in page.xpath("//a/@href | //img/@src")} - seen
            for target in page.xpath("//@action | //@*[contains(., '/v1/files')]"):
                assert urljoin(url, target).startswith(f"{origin}{PATH}/")
    assert {"usage", "audit", "access", "figure"} <= {u.split("?")[0].split("/")[-1] for u in seen}
    browser.post(f"{PATH}/logout", params=login).raise_for_status()
    assert not browser.cookies
