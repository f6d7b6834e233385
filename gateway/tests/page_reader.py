"""Using the page without a browser: reading it, following its links and sending its forms."""

import httpx2
from lxml import html

from labrack_shared.identity import LOCAL_ISSUER, Caller


class Reader:
    def __init__(self, site, name, groups=("scientists",)):
        """`site` is a `Lab` or a `RunningGateway`."""
        self.http = httpx2.Client(
            base_url=site.url,
            headers={"accept": "text/html", "origin": site.url},
            follow_redirects=True,
            timeout=60,
            verify=False,
        )
        self._show(self.http.post("/login", data={"token": site.token(name, groups)}))
        self.login = self.page.body.get("data-login")

    def open(self, route, **query):
        return self._show(self.http.get(route, params=query or None))

    def post(self, route, fields=None, **query):
        """As from a form that this login's page does not show."""
        return self._show(self.http.post(route, params={"login": self.login} | query, data=fields))

    def follow(self, label, row=""):
        return self.open(self.link(label, row))

    def link(self, label, row=""):
        """The address of the first link so labelled; with `row`, in a row that holds that text."""
        scope = "//tr[contains(., $row)]" if row else ""
        return self.page.xpath(f"{scope}//a[normalize-space()=$label]/@href", label=label, row=row)[
            0
        ]

    def press(self, label, row="", /, **typed):
        """Send the form of a button; with `row`, of the one in the row that holds that text."""
        scope = "//tr[contains(., $row)]" if row else ""
        (form,) = self.page.xpath(f"{scope}//form[.//button[.=$label]]", label=label, row=row)
        assert typed.keys() <= set(form.inputs.keys())
        fields = {}
        for name, value in form.form_values():
            fields.setdefault(name, []).append(value)
        fields |= typed
        sender = {"referer": str(self.response.url)}
        if form.method == "GET":
            return self.open(form.action, **fields)
        return self._show(self.http.post(form.action, data=fields, headers=sender))

    def texts(self, path):
        return [" ".join(element.text_content().split()) for element in self.page.xpath(path)]

    @property
    def text(self):
        return self.texts("//main")[0]

    def rows(self, table=1):
        rows = self.page.xpath(f"(//table)[{table}]//tr[td]")
        return [[" ".join(cell.text_content().split()) for cell in row] for row in rows]

    def _show(self, response):
        self.response, self.status = response, response.status_code
        self.page = html.fromstring(response.text)
        return self


def folder_of(gateway, name):
    return gateway.data_dir / "uploaded_files" / Caller(LOCAL_ISSUER, name).mcp_session_id
