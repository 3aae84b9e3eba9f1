"""Where the templates and actions.yaml are: inside a wheel, and at the top of the charm."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
TOP = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parents[1]
