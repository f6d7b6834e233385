"""Programs that run inside a sandbox. The server sends their text and never imports them.

They run on whichever Python the administrator chose, so they keep to the standard library of 3.9.
"""
