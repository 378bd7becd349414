"""Run folders and studies. `jaxgap.study(...)` calls `jaxgap.study.grid.study`."""

from jaxgap import _make_callable

_make_callable(__name__, "jaxgap.study.grid", "study")
