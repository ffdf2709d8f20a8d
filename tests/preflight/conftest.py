import pytest


@pytest.fixture
def install(tmp_path, monkeypatch):
    """`install(name, script)` puts a stand-in tool where the readers look, and hides this machine's own."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setattr("os.get_exec_path", lambda env=None: [str(folder)])
    monkeypatch.setattr("orchestrator.node.system.tools.FOLDERS", [])

    def write(name, script):
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)

    return write
