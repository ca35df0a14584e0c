"""Finds and reads config files, among them those that ship with lfir."""

import sys
from pathlib import Path
from typing import Any

import yaml

from lfir.errors import InputError, nearest
from lfir.files import read_text

_PACKAGE = Path(__file__).parent
# A wheel carries them inside the package; in a checkout they lie beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def config_path(name: str) -> Path:
    """A file, or a bundled config such as `sorting`, `backbones/gru` or `configs/table.yaml`."""
    if Path(name).is_file():
        return Path(name)
    bundled = {
        path.relative_to(CONFIGS).with_suffix("").as_posix(): path
        for path in sorted(CONFIGS.rglob("*.yaml"))
    }
    short = name.removeprefix("configs/").removesuffix(".yaml")
    if short not in bundled:
        raise InputError(
            f"{name} is neither a file nor a bundled config. {nearest(short, bundled)}"
        )
    return bundled[short]


def read_config(path: Path) -> dict[str, Any]:
    """A YAML file's settings. A fault in it is reported with its line."""
    try:
        config = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(
            f"{place}: {getattr(error, 'problem', error)}. Correct the YAML."
        ) from error
    if not isinstance(config, dict):
        raise InputError(f"{path} is not a config. It needs keys such as model: and data:.")
    return config


def imported_class(role: str, class_path: str, bases: type | tuple[type, ...]) -> Any:
    """The class that a file names. To import it would run code, so the user must have done that."""
    module, _, name = class_path.rpartition(".")
    kind = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if not (isinstance(kind, type) and issubclass(kind, bases)):
        raise InputError(
            f"The run's {role} is {class_path}, and lfir imports nothing that a file names. "
            f"Import {class_path} first; for predict and explain, pass --import {module}."
        )
    return kind


def init_args(section: dict[str, Any]) -> dict[str, Any]:
    """The arguments in a config's section, whether or not the section names a class."""
    return section.get("init_args", {}) if "class_path" in section else section
