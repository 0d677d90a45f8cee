import pytest

from tests.handover.verify.scene import open_scene


@pytest.fixture
def scene(tmp_path):
    with open_scene(tmp_path) as scene:
        yield scene
