"""The page for people. Its routes are no part of the public interface."""

from labrack_portal.page import admin, files, home, jobs, sessions, versions

MODULES = (home, sessions, files, versions, jobs, admin)
