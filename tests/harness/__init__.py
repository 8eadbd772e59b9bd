"""What the tests drive PerFlow with."""

import pytest

pytest.register_assert_rewrite("harness.user")
