import shutil
from pathlib import Path

import pytest

from flowsieve import demo
from flowsieve.errors import BadBundle, FlowsieveError
from flowsieve.model.bundle import FILES, Bundle


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(demo.MODEL, tmp_path / "model")


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["truncated", "altered", "missing"])
def test_a_damaged_file_is_refused_by_name(folder, name, damage):
    content = (path := folder / name).read_bytes()
    if damage == "missing":
        path.unlink()
    elif damage == "truncated":
        path.write_bytes(content[: len(content) // 2])
    elif name == "manifest.json":
        path.write_bytes(content.replace(b'"false_alert_rate": 0.001', b'"false_alert_rate": 0.1'))
    else:
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(BadBundle, match=f"{name}.*flowsieve train"):
        Bundle.load(folder)


def test_a_newer_format_is_refused(folder):
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(BadBundle, match=r"version 2.*Upgrade"):
        Bundle.load(folder)


@pytest.mark.parametrize(("step", "after"), [("write_bytes", 2), ("rename", 0), ("rename", 1)])
def test_an_interrupted_save_leaves_the_previous_bundle_whole(folder, monkeypatch, step, after):
    previous, real, calls = Bundle.load(folder), getattr(Path, step), iter(range(99))

    def interrupt(*args):
        if next(calls) == after:
            raise KeyboardInterrupt
        return real(*args)

    monkeypatch.setattr(Path, step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        Bundle(previous.manifest, b"another graph", previous.attacks, previous.references).save(
            folder
        )
    assert Bundle.load(folder).id == previous.id
    assert list(folder.parent.iterdir()) == [folder]


def test_saving_never_replaces_a_folder_of_other_things(folder):
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(FlowsieveError, match="other than a model"):
        Bundle.load(folder).save(folder)
    assert (folder / "notes.txt").exists()
