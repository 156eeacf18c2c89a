import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ci.cache import store


def test_two_cells_can_save_the_same_file_at_once(tmp_path, monkeypatch):
    both_have_written, rename = threading.Barrier(2, timeout=30), Path.replace

    def rename_together(partial, path):
        both_have_written.wait()
        return rename(partial, path)

    monkeypatch.setattr(Path, "replace", rename_together)
    with ThreadPoolExecutor(2) as cells:
        list(cells.map(lambda value: store.save(tmp_path / "memo.json", value), ["a", "b"]))
    assert store.load(tmp_path / "memo.json") in ("a", "b")
    assert [path.name for path in tmp_path.iterdir()] == ["memo.json"]
