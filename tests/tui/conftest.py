import os
import shutil

import pytest

from tests.tui.filling import fill
from workbench import Workspace


@pytest.fixture(scope="session")
def _original(tmp_path_factory, folder):
    home = tmp_path_factory.mktemp("filled")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORKBENCH_AUTOSTART", "0")
        patch.delenv("WORKBENCH_DATABASE_URL", raising=False)
        with Workspace(home) as workspace:
            fill(workspace, folder, tmp_path_factory.mktemp("classifier"))
    return home


@pytest.fixture
def filled(_original):
    """The test's own copy of the workspace of `filling`."""
    shutil.copytree(_original, os.environ["WORKBENCH_HOME"])
    with Workspace() as workspace:
        yield workspace
