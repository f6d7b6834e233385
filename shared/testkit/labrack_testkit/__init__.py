"""Contract suites and test doubles that the tests of several packages share. Not shipped."""
