"""The page for people. Its routes are no part of the public interface."""

from labrack_portal.page import (
    access,
    accounts,
    audit,
    files,
    home,
    jobs,
    members,
    previews,
    registrations,
    sessions,
    upstreams,
    versions,
)

MODULES = (
    home,
    sessions,
    members,
    files,
    previews,
    versions,
    jobs,
    accounts,
    upstreams,
    registrations,
    access,
    audit,
)
