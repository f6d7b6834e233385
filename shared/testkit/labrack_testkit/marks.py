"""Marks the tests that read the reference data, so that `make test-rest` can select them."""

from collections.abc import Generator

import pytest

NAME = "reference_data"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    for item in items:
        if NAME in item.fixturenames:
            item.add_marker(NAME)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """A test that asks for the data only while it runs would be skipped, and never selected."""
    report = yield
    lacks_data = report.skipped and "LABRACK_TEST_DATA" in str(report.longrepr)
    if lacks_data and not item.get_closest_marker(NAME):
        report.outcome = "failed"
        report.longrepr = f"This test reads the reference data, so mark it `{NAME}`."
    return report
