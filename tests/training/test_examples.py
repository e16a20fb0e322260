import re
from pathlib import Path

import pytest

from jobs.data import corpora

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.toml"))


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.name)
def test_the_night_files_pass_their_checks(file, workspace, folder, critic, tmp_path, monkeypatch):
    """Tiny models and the built-in corpora stand in for what would be downloaded."""
    captions, news = corpora.built_in().values()
    monkeypatch.setattr("jobs.data.downloads.fetch", lambda n: captions if "coco" in n else news)
    models = f'[defaults]\nmodel = "{folder}"\ncritic = "{critic}"\ndetector = "{critic}"\n'
    text = re.sub(r"(?m)^model = .*", "", file.read_text("utf-8"))
    own = models if "parrots" in file.name else models[: models.index("critic =")]
    (tmp_path / "night.toml").write_text(text.replace("[defaults]\n", own))
    (tmp_path / "goals.csv").write_text("goal,target\nSing,La")
    assert len(workspace.check_night("night.toml")) >= text.count("[[run]]") > 1
