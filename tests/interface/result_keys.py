"""The keys of a reply, as paths such as `hits[].evalue`."""

from interface.calls import Client

# The keys inside these are data: the names of installed packages, or of a call's arguments.
KEYED_BY_DATA = ("programs", "arguments")


def key_paths(value, path=""):
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, f"{path}[]")}
    if not isinstance(value, dict) or path.endswith(KEYED_BY_DATA):
        return set()
    inner = {f"{path}.{key}".lstrip("."): item for key, item in value.items()}
    return {*inner, *(found for key, item in inner.items() for found in key_paths(item, key))}


def saved_columns(user, reply):
    """The columns of the tables that a reply names, as `hits_file: evalue`."""
    for key, path in reply.items():
        if key.endswith("_file") and path.endswith(".tsv"):
            header = user.get(path).decode().partition("\n")[0]
            yield from (f"{key}: {column}" for column in header.split("\t"))


def result_keys(lab, scenario):
    """The keys of each call of a scenario, by its label."""
    lab.replay.reset()
    client = Client(lab)
    keys = {
        label: sorted({*key_paths(reply), *saved_columns(client.user, reply)})
        for label, reply in scenario(client)
    }
    assert lab.replay.problems == []
    return keys
