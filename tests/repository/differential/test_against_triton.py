"""`check` and the real Triton are given the same repositories, and must agree."""

import re

import pytest

from tests.repository.differential.cases import FAILS_LATER, MEMBERS, REFUSED, VALID, M, member
from tests.repository.differential.referee import bare_triton, save
from tritonpipe.repository.check import check_repository

BAD_WARM_UPS = [name for name in REFUSED if name.startswith("a warm-up")]


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    with bare_triton(tmp_path_factory.mktemp("triton")) as referee:
        save(MEMBERS, referee.models)
        yield referee


def errors(case, folder):
    save(MEMBERS | case.files, folder)
    return [problem for problem in check_repository(folder) if problem.severity == "error"]


def assert_reported(case, folder):
    marks = [
        (folder / path, number)
        for path, text in case.files.items()
        for number, line in enumerate(text.split("\n"), 1)
        if "#!" in line
    ]
    found = errors(case, folder)
    said = [p for p in found if re.search(case.says, str(p).replace(str(folder), ""))]
    assert any((p.file, p.line) in marks or not marks for p in said), "\n".join(map(str, found))
    assert all(p.file.relative_to(folder).parts[0] in ("m", "e") for p in found)


@pytest.mark.parametrize("name", VALID)
def test_what_triton_serves_has_no_error(name, triton, tmp_path):
    assert errors(VALID[name], tmp_path) == []
    assert triton.verdict(VALID[name].files) == ("works", "")


@pytest.mark.parametrize("name", [name for name in REFUSED if name not in BAD_WARM_UPS])
def test_what_triton_refuses_is_reported_at_its_line(name, triton, tmp_path):
    assert_reported(REFUSED[name], tmp_path)
    verdict, words = triton.verdict(REFUSED[name].files)
    assert verdict == "refuses", words


@pytest.mark.parametrize("name", BAD_WARM_UPS)
@pytest.mark.server
@pytest.mark.slow
def test_a_warm_up_that_stops_a_load_is_reported_at_its_line(name, tmp_path, tmp_path_factory):
    """Now and then Triton 2.51 crashes as it refuses one, so each gets a server of its own."""
    assert_reported(REFUSED[name], tmp_path)
    with bare_triton(tmp_path_factory.mktemp("triton")) as triton:
        verdict, words = triton.verdict(REFUSED[name].files)
    assert verdict in ("refuses", "crashes"), words


@pytest.mark.parametrize("name", FAILS_LATER)
def test_what_triton_loads_and_then_fails_on_is_reported_too(name, triton, tmp_path):
    assert_reported(FAILS_LATER[name], tmp_path)
    verdict, words = triton.verdict(FAILS_LATER[name].files)
    assert verdict == "fails", words


@pytest.mark.parametrize(
    ("name", "anywhere", "here"), [("v1.0+a@b-c", [], []), ("a~b#c!", ["error"], ["warning"])]
)
def test_a_name_that_this_triton_loads_is_no_error_for_it(name, anywhere, here, triton, tmp_path):
    for folder in (tmp_path, triton.models):
        save(member(name, M), folder)
    assert triton.load(name) is None
    assert [problem.severity for problem in check_repository(tmp_path)] == anywhere
    assert [problem.severity for problem in check_repository(tmp_path, embedded=True)] == here
