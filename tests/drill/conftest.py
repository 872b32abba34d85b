import os
import random

import pytest

pytest.register_assert_rewrite("drill.rig")


@pytest.fixture(params=os.environ.get("DRILL_SEED", "1").split(","), ids="seed{}".format)
def dice(request):
    """Chooses a drill's sizes and settings, the same each time for one seed."""
    return random.Random(request.node.name)
