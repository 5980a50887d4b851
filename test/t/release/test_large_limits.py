"""The limits that take seconds to reach."""

import pytest

from test_limits import LARGE, REFUSING, assert_refuses, case_of, db, store  # noqa: F401


@pytest.mark.parametrize("what", [what for what in REFUSING if case_of(what) in LARGE])
def test_refusals(db, what):  # noqa: F811
    assert_refuses(db, what)
