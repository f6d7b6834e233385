"""Using the page in Chromium."""


def log_in(tab, gateway, name, route, groups=("scientists",)):
    tab.goto(gateway.url + route)
    tab.get_by_label("Token").fill(gateway.token(name, groups))
    with tab.expect_navigation():
        tab.get_by_role("button", name="Log in").click()


def drop(tab, *paths):
    """As from a file manager: the browser itself makes the events."""
    box = tab.locator(".drop").bounding_box()
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    devtools = tab.context.new_cdp_session(tab)
    for kind in ("dragEnter", "dragOver", "drop"):
        event = {"type": kind, "x": box["x"] + 20, "y": box["y"] + 20, "data": data}
        devtools.send("Input.dispatchDragEvent", event)


def answer(tab, asked, yes):
    """Answer the next question, and add it to `asked`."""

    def reply(question):
        asked.append(question.message)
        question.accept() if yes else question.dismiss()

    tab.once("dialog", reply)
