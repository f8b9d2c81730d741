"""Importing a user's function by name, from a folder or an installed module."""

import hashlib
import importlib
import importlib.util
import sys
import threading
from pathlib import Path
from types import ModuleType

from misstep.core.errors import UsageError

_IMPORTING = threading.RLock()  # `sys.path` is shared by all threads
_digests: dict[Path, bytes] = {}


def import_module(module_name: str, folder: Path) -> ModuleType | None:
    """The module, or None if there is none. Whatever its code raises passes through."""
    with _IMPORTING:
        return _import(module_name, folder.resolve())


def find_member(
    module: ModuleType | None, module_name: str, name: str, folder: Path, who: str
) -> tuple[object, Path | None]:
    """What `name` is in the result of `import_module`, and the module's file."""
    if module is None:
        raise UsageError(f"{who}: no module {module_name!r} is installed or in {folder.resolve()}")
    thing: object = module
    for part in name.split("."):
        if not hasattr(thing, part):
            raise UsageError(f"{who}: {module_name} has no {name!r}; it defines {_defined(module)}")
        thing = getattr(thing, part)
    file = getattr(module, "__file__", None)
    return thing, Path(file) if file else None


def _defined(module: ModuleType) -> str:
    names = [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
    ]
    return ", ".join(names) or "no function or class"


def _import(module_name: str, folder: Path) -> ModuleType | None:
    file = folder / (module_name if module_name.endswith(".py") else f"{module_name}.py")
    home = str(file.parent)
    # First while the module loads, as for a script. Last from then on, so that it can still
    # import its neighbours but they cannot shadow what Misstep imports later.
    sys.path.insert(0, home)
    try:
        importlib.invalidate_caches()
        if file.is_file():
            return _import_file(file)
        try:
            return importlib.import_module(module_name)
        except ModuleNotFoundError as error:
            if f"{module_name}.".startswith(f"{error.name}."):
                return None
            raise
    finally:
        if home in sys.path:
            sys.path.remove(home)
        if home not in sys.path:
            sys.path.append(home)


def _import_file(file: Path) -> ModuleType | None:
    name = file.stem
    taken = name in sys.modules and getattr(sys.modules[name], "__file__", None) != str(file)
    if taken or name in sys.stdlib_module_names:
        name = f"{name}_{hashlib.sha256(bytes(file)).hexdigest()[:8]}"
    # A run records the file's hash, so it must not run what the file held before an edit.
    digest = hashlib.sha256(file.read_bytes()).digest()
    is_edited = _digests.get(file, digest) != digest
    _digests[file] = digest
    if is_edited:  # bytecode goes by the file's size and the second in which it was saved
        Path(importlib.util.cache_from_source(str(file))).unlink(missing_ok=True)
    elif name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        return None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
