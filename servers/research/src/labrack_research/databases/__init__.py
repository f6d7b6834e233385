"""The public databases, each a module that asks through `net.service` and parses the replies.

A new one is a module here, an `Endpoint` in `settings`, and a function in `tools`.
`ids` reads lists of ids, from files by `list_files`. `batches` looks them up with failures by id,
and `Rows` saves the table.
"""
