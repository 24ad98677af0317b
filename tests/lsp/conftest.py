import pytest
from support.lsp_client import Editor


@pytest.fixture(scope="session")
def running_editor():
    editor = Editor()
    yield editor
    editor.quit()


@pytest.fixture
def editor(running_editor):
    """One server for all tests. It must not have reported a failure of its own."""
    yield running_editor
    complaints, running_editor.complaints[:] = list(running_editor.complaints), []
    assert complaints == []
