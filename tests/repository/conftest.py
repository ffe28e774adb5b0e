import textwrap

import pytest

from tritonpipe.repository.spec_file import load_spec


@pytest.fixture
def spec(tmp_path):
    """Loads a spec whose pipelines start on line 3."""

    def load(pipelines):
        text = "version: 1\npipelines:\n" + textwrap.indent(
            textwrap.dedent(pipelines).strip(), "  "
        )
        (tmp_path / "pipelines.yaml").write_text(text)
        return load_spec(tmp_path / "pipelines.yaml")

    return load
