"""Every label in the corpus is backed by a probe that tells the bug from its twin."""

from pathlib import Path

import pytest

from tests.eval.corpus import KINDS, Case, Edit, ProbeResult, Variant, load

CORPUS = load()
LARGE_FILE_BYTES = 8 * 1024

each_case = pytest.mark.parametrize("case", CORPUS, ids=lambda case: case.id)


def snapshot(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def probe(case: Case, variant: Variant, folder: Path) -> ProbeResult:
    if case.missing_tool:
        pytest.skip(f"{case.missing_tool} is not installed")
    case.write(folder)
    case.apply(folder, variant)
    before = snapshot(folder)
    result = case.run_probe(folder)
    assert snapshot(folder) == before, "the probe changed the project"
    return result


@each_case
def test_probe_catches_the_bug(case: Case, tmp_path: Path) -> None:
    result = probe(case, "bug", tmp_path)
    assert result.caught, result


@each_case
def test_probe_passes_the_twin(case: Case, tmp_path: Path) -> None:
    result = probe(case, "twin", tmp_path)
    assert result.passed, result


@each_case
def test_labels_point_at_the_edit(case: Case, tmp_path: Path) -> None:
    assert case.invariant
    assert any(case.invariant in line for line in case.context.splitlines())
    case.write(tmp_path)
    before = (tmp_path / case.faulty_file).read_text(encoding="utf-8")
    assert case.faulty_line not in map(str.strip, before.splitlines())
    assert tmp_path / case.faulty_file in case.apply(tmp_path, "bug")
    assert case.faulty_line_number(tmp_path) >= 1


@pytest.mark.parametrize(
    "case", {case.language.name: case for case in CORPUS}.values(), ids=lambda c: c.language.name
)
def test_a_syntax_error_is_neither_a_pass_nor_a_catch(case: Case, tmp_path: Path) -> None:
    if case.missing_tool:
        pytest.skip(f"{case.missing_tool} is not installed")
    case.write(tmp_path)
    (tmp_path / case.faulty_file).write_text(") (\n", encoding="utf-8")
    result = case.run_probe(tmp_path)
    assert not result.passed, result
    assert not result.caught, result


def test_corpus_covers_every_kind_and_language() -> None:
    assert {case.kind for case in CORPUS} == set(KINDS)
    assert {case.language.name for case in CORPUS} == {"python", "javascript", "sh", "perl", "c"}


def test_corpus_has_faults_deep_inside_large_files(tmp_path: Path) -> None:
    deep = []
    for case in CORPUS:
        folder = tmp_path / case.id
        case.write(folder)
        path = folder / case.faulty_file
        if path.stat().st_size > LARGE_FILE_BYTES:
            case.apply(folder, "bug")
            if case.faulty_line_number(folder) > 100:
                deep.append(case.id)
    assert len(deep) >= 8, deep


@pytest.mark.parametrize("old", ["absent", "twice"])
def test_an_edit_must_match_exactly_once(old: str, tmp_path: Path) -> None:
    (tmp_path / "notes.txt").write_text("twice twice", encoding="utf-8")
    with pytest.raises(ValueError, match="expected one match"):
        Edit("notes.txt", old, "new").apply(tmp_path)
