import pytest

from tests.repository.differential.cases import MEMBERS, M, ensemble, step
from tests.repository.differential.referee import save
from tests.support import ROOT
from tests.support.server import tritonpipe
from tritonpipe.errors import ConfigError
from tritonpipe.repository.graph import as_mermaid, as_text, diagrams
from tritonpipe.repository.reading import read_repository


@pytest.fixture
def drawn(tmp_path):
    def draw(case, only="e"):
        save(MEMBERS | case.files, tmp_path)
        return diagrams(read_repository(tmp_path), only)

    return draw


def test_steps_come_in_the_order_that_they_run_with_names_types_and_shapes(drawn):
    assert as_text(drawn(ensemble(step("one", "x=t"), step("any", writes="y=t")))).split("\n") == [
        "e  (ensemble, max_batch_size 8)",
        "├─► any",
        "│     IN → x     FP32 [4]   from request",
        "├─► one",
        "│     y → t → x  FP32 [-1]  from any",
        "└─► response",
        "      y → OUT    FP32 [4]   from one",
    ]


def test_nested_ensembles_and_models_that_stand_alone_are_drawn_too(drawn):
    nested = ensemble(step("inner", "IN=IN", "OUT=OUT"))
    assert [diagram.name for diagram in drawn(nested)] == ["e", "inner"]
    names = [diagram.name for diagram in drawn(nested + M, None)]
    assert "m" in names and "one" not in names
    with pytest.raises(ConfigError, match='did you mean "inner"'):
        drawn(nested, "iner")


def test_broken_wiring_is_drawn_as_it_is(drawn):
    text = as_text(drawn(ensemble(step("gone", "x=a z=lost", "y=b"), step("one", "x=b", "y=a"))))
    rows = [" ".join(row.strip("│ ").split()) for row in text.split("\n")]
    assert {"lost → z ? from nowhere", "OUT FP32 [4] from nowhere", "└─► nowhere"} <= {*rows}


def test_names_stay_text_in_mermaid(drawn):
    lines = as_mermaid(drawn(ensemble(step("one")).edit('"IN"', r'"<i>\"|\n#"'))).split("\n")
    assert '    g0_request -->|"#60;i#62;#34;#124;#10;#35; → x FP32 [4]"| g0_0' in lines


def test_the_command_draws_the_repository_in_the_current_folder():
    done = tritonpipe("graph", "--mermaid", cwd=ROOT)
    assert done.stdout.startswith("flowchart LR") and "detection_boxes FP32 [-1,4]" in done.stdout
