"""The notebooks run from top to bottom, at their smallest size."""

from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "experiments" / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_tables_and_a_picture(path, tmp_path, monkeypatch):
    monkeypatch.setenv("JAXGAP_PRESET", "smoke")
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=900)
    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", ())]
    assert any("<td>synth_video_hard</td>" in data.get("text/html", "") for data in shown)
    assert any("image/png" in data for data in shown)
