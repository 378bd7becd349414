"""Run folders and studies. `jaxgap.study(...)` calls `jaxgap.study.conduct.study`."""

from jaxgap import _make_callable

_make_callable(__name__, "jaxgap.study.conduct", "study")
