import gen_reference
import pytest


@pytest.mark.slow
def test_the_committed_files_are_current(capsys):
    assert gen_reference.main(["--check"]) == 0, capsys.readouterr().out


@pytest.mark.parametrize(
    ("problem", "path", "spoil"),
    [
        ("stale", "docs/reference/TADD.md", lambda path: path.write_text("edited")),
        ("stale", gen_reference.STUB, lambda path: path.write_bytes(b"\xff")),
        ("missing", "docs/reference/diagrams/TADD.svg", lambda path: path.unlink()),
        ("left over", "docs/reference/diagrams/TADDC.svg", lambda path: path.write_text("old")),
    ],
)
def test_the_check_fails_until_the_files_are_written_again(problem, path, spoil, tmp_path, monkeypatch, capsys):
    wanted = {"docs/reference/TADD.md": "2 × 4\n", "docs/reference/diagrams/TADD.svg": "<svg/>", gen_reference.STUB: ""}
    monkeypatch.setattr(gen_reference, "generated", lambda: wanted)
    assert gen_reference.main([], tmp_path) == gen_reference.main(["--check"], tmp_path) == 0
    spoil(tmp_path / path)
    for _ in range(2):  # The first check must have mended nothing.
        capsys.readouterr()
        assert gen_reference.main(["--check"], tmp_path) == 1
        assert capsys.readouterr().out.splitlines()[:-1] == [f"{problem}: {path}"]
    assert gen_reference.main([], tmp_path) == gen_reference.main(["--check"], tmp_path) == 0
