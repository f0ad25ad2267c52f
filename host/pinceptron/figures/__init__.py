"""Bokeh figures shared by the report and the studio. See docs/report.md."""

from importlib.util import find_spec

from ..errors import InputError

if not find_spec("bokeh"):
    raise InputError(
        'Reports and the studio need Bokeh. In a clone of pinceptron, run: pip install ".[studio]"'
    )
