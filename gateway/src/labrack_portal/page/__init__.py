"""The page for people. Its routes are no part of the public interface."""

from labrack_portal.page import admin, files, home, jobs, members, sessions, versions

MODULES = (home, sessions, members, files, versions, jobs, admin)
