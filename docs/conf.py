"""Sphinx's settings. The source folder is the repository's root, so links work in both."""

import inspect
import re
import textwrap
from importlib import metadata

import calibrate.model

project = "calibrate"
release = metadata.version("safety-calibrate")

root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "datasets/*/README.md"]
exclude_patterns = [".*", "build", "results"]

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
# They would turn `--data` in a command's help into a dash.
smartquotes = False
# Pygments has no lexer for CSV.
suppress_warnings = ["misc.highlighting_failure"]

default_role = "literal"
add_module_names = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
napoleon_use_param = False
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"calibrate {release}"
html_show_copyright = False
html_copy_source = False


def show_fields(app, what, name, obj, options, lines):
    """Adds to a class of `calibrate.model` its fields as declared, with defaults and comments."""
    if what == "class" and obj.__name__ in calibrate.model.__all__:
        body = inspect.getsource(obj).split('"""', 2)[2]
        fields = re.split(r"^    (?:@|def )", body, flags=re.M)[0].strip("\n")
        if fields:
            lines += [
                "",
                ".. code-block:: python",
                "",
                *textwrap.indent(fields, " ").split("\n"),
                "",
            ]


def setup(app):
    app.connect("autodoc-process-docstring", show_fields)
