import pytest

pytest.register_assert_rewrite("coding_agents.rig")
