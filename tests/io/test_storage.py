"""Writing through symbolic links."""

import pytest

from apex.io.storage import link, remove, replacing, write_text


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("exists", [True, False])
def test_a_file_is_written_where_its_link_points(tmp_path, exists):
    if exists:
        (tmp_path / "real").write_text("old")
    (tmp_path / "link").symlink_to("real")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"
    assert names(tmp_path) == ["link", "real"]


@pytest.mark.parametrize("exists", [True, False])
def test_a_folder_is_written_where_its_link_points(tmp_path, exists):
    if exists:
        (tmp_path / "disk/real").mkdir(parents=True)
    (tmp_path / "link").symlink_to("disk/real")
    with replacing(tmp_path / "link") as temporary:
        write_text(temporary / "file", "new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "disk/real/file").read_text() == "new"
    assert names(tmp_path) == ["disk", "link"]
    assert names(tmp_path / "disk") == ["real"]


def test_a_failed_write_leaves_a_link_and_its_folder_as_they_were(tmp_path):
    write_text(tmp_path / "real/file", "old")
    (tmp_path / "link").symlink_to("real")
    with pytest.raises(KeyError), replacing(tmp_path / "link") as temporary:
        write_text(temporary / "file", "new")
        raise KeyError
    assert (tmp_path / "link/file").read_text() == "old"
    assert names(tmp_path) == ["link", "real"]


def test_removing_or_linking_over_a_link_keeps_what_it_points_to(tmp_path):
    write_text(tmp_path / "theirs/file", "theirs")
    write_text(tmp_path / "ours/file", "ours")
    for name in ("removed", "linked"):
        (tmp_path / name).symlink_to("theirs")
    remove(tmp_path / "removed")
    link(tmp_path / "ours", tmp_path / "linked")
    assert (tmp_path / "theirs/file").read_text() == "theirs"
    assert (tmp_path / "linked/file").read_text() == "ours"
    assert names(tmp_path) == ["linked", "ours", "theirs"]
