import pytest

from core.files import replace_file


def test_blocks_are_joined_and_a_users_own_draft_is_left_alone(tmp_path):
    (tmp_path / "a.csv.draft").write_bytes(b"mine")
    replace_file(tmp_path / "a.csv", iter([b"one", b"two"]), shared=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.csv": b"onetwo", "a.csv.draft": b"mine"}


def test_an_interrupted_write_leaves_a_shared_folder_as_it_was(tmp_path):
    def blocks():
        yield b"new"
        raise KeyboardInterrupt

    (tmp_path / "a.csv").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        replace_file(tmp_path / "a.csv", blocks(), shared=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.csv": b"old"}
