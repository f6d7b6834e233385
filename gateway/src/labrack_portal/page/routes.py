"""All the page's routes."""

from fastapi import APIRouter

from labrack_portal.page import activity, admin, files, home, jobs, sessions

MODULES = (home, sessions, files, jobs, admin, activity)

router = APIRouter(include_in_schema=False)
for module in MODULES:
    router.include_router(module.router)
