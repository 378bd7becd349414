"""Figures, tables and the HTML page. `jaxgap.report(...)` calls `jaxgap.study.publish.report`."""

from jaxgap import _make_callable

_make_callable(__name__, "jaxgap.study.publish", "report")
