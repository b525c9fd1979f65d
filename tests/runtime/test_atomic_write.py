"""A write that fails, or whose process dies, leaves the old file whole."""

import json

import pytest
from processes import DIE_IN_A_WRITE, FILL_THE_DISK, POSIX, died_in_a_write, python, start
from running import succeed

import bagwood

pytestmark = [pytest.mark.process, POSIX]


@pytest.fixture
def model(tmp_path, penguins_csv, monkeypatch):
    monkeypatch.chdir(tmp_path)
    succeed("fit", penguins_csv, "--target", "species", "--model", "model")
    return tmp_path / "model"


def test_a_kill_during_save_leaves_the_old_file_and_nothing_in_the_way(model):
    before = model.read_bytes()
    load = "import bagwood; model = bagwood.load('model')"
    assert died_in_a_write(start(load, DIE_IN_A_WRITE, "bagwood.save(model, 'model')"))
    assert model.read_bytes() == before
    bagwood.save(bagwood.load(model), model)


def test_a_full_disk_is_named_and_every_old_output_is_kept(model, penguins_csv):
    table = str(penguins_csv)
    commands = {
        "new.bagwood": ["fit", table, "--target", "species", "--model"],
        "page.html": ["fit", table, "--target", "species", "--report"],
        "rows.csv": ["predict", "model", table, "--output"],
        "rows.parquet": ["predict", "model", table, "--output"],
        "model.onnx": ["export", "model"],
    }
    for name in commands:
        model.with_name(name).write_text("old")
    run_each = f"""
        import json
        from click.testing import CliRunner
        from bagwood.cli.main import main
        runs = [CliRunner().invoke(main, [*words, name]) for name, words in {commands!r}.items()]
        print(json.dumps([(run.stderr.splitlines()[-1:], repr(run.exception)) for run in runs]))
    """
    for name, run in zip(commands, json.loads(python(FILL_THE_DISK, run_each)), strict=True):
        assert run == [[f"Error: [Errno 27] File too large: '{name}'"], "SystemExit(1)"]
        assert model.with_name(name).read_text() == "old"
    assert {path.name for path in model.parent.iterdir()} == {"model", *commands}
