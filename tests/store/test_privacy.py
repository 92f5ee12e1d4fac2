from app.store.privacy import close_data_dir


def test_what_is_not_betahats_keeps_its_mode(tmp_path):
    (tmp_path / "files").mkdir()
    for name in ("notes.txt", "betahat.sqlite", "files/source"):
        (tmp_path / name).touch()
    (tmp_path / "files" / "link").symlink_to(tmp_path / "notes.txt")
    paths = [tmp_path / name for name in ("", "notes.txt", "betahat.sqlite", "files", "files/source")]
    for path in paths:
        path.chmod(0o755)
    close_data_dir(tmp_path)
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o755, 0o755, 0o700, 0o700, 0o700]
