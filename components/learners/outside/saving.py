"""A fitted outside object as bytes, and back.

scikit-learn's objects are kept by skops. River's compiled ones are beyond skops, so they are kept in pickle's format
and read by a reader that builds only river's model classes and plain containers. Anything else is an ordinary
pickle, which is read only if the config trusts its class.
"""

import io
import pickle
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from importlib import import_module
from typing import Any

from cvrflow.components.errors import CvrflowError, InputError
from cvrflow.components.model.state import Stored

# Packages whose classes only compute. Those that read files or the network, such as `datasets`, are left out.
_PACKAGES = {
    "sklearn": "_loss calibration compose decomposition discriminant_analysis dummy ensemble feature_selection "
    "gaussian_process isotonic kernel_approximation linear_model metrics model_selection multiclass naive_bayes "
    "neighbors neural_network pipeline preprocessing semi_supervised svm tree",
    "river": "_river_rust drift dummy ensemble forest imblearn linear_model metrics naive_bayes neighbors optim "
    "preprocessing proba stats tree",
}
_HELPERS = frozenset(
    {
        *(f"builtins.{name}" for name in ("bool", "dict", "float", "int", "list", "set")),
        *(f"collections.{name}" for name in ("Counter", "OrderedDict", "defaultdict", "deque")),
        "functools.partial",
        "numpy._core.multiarray.scalar",
        "numpy.dtype",
        "random.Random",
        "river._river_rust.vectordict.euclidean_distance_dict",
        "river._river_rust.vectordict.euclidean_distance_tuple",
        "river.naive_bayes.gaussian.GaussianNB._make_gaussian",
        "scipy.sparse._csr.csr_matrix",
        "sklearn.utils._bunch.Bunch",
        "sklearn.utils.validation.check_array",
    }
)


@dataclass(frozen=True, eq=False)
class Saved(Stored):
    path: str  # of its class, as the config names it
    form: str  # "skops", "river" or "pickle"
    content: bytes

    @classmethod
    def of(cls, path: str, fitted: Any) -> "Saved":
        """In a form that needs no trust, if there is one."""
        saved = cls._without_trust(path, fitted)
        if saved is None:
            try:
                saved = cls(path, "pickle", pickle.dumps(fitted))
            except (pickle.PicklingError, AttributeError, TypeError) as error:
                raise CvrflowError(f"A fitted {path} cannot be saved: {error}. Make it picklable.") from error
        saved.__dict__["value"] = fitted
        return saved

    @classmethod
    def _without_trust(cls, path: str, fitted: Any) -> "Saved | None":
        with suppress(InputError, TypeError, pickle.PicklingError):
            if path.startswith("sklearn."):
                from skops.io import dumps

                _skops_types(content := dumps(fitted))
                return cls(path, "skops", content)
            if path.startswith("river."):
                _RiverReader(io.BytesIO(content := pickle.dumps(fitted))).load()
                return cls(path, "river", content)
        return None

    def needs_trust(self) -> str | None:
        return None if self.form in ("skops", "river") else self.path or "(unnamed)"

    @cached_property
    def value(self) -> Any:
        """Read on first use, which is after the check of trust."""
        try:
            if self.form == "skops":
                from skops.io import loads

                return loads(self.content, trusted=_skops_types(self.content))
            if self.form == "river":
                return _RiverReader(io.BytesIO(self.content)).load()
            return pickle.loads(self.content)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"This model needs {self.path} as it was in training: {error}. Install that package, or refit."
            ) from error


class _RiverReader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _allowed(module, name)


def _skops_types(content: bytes) -> list[str]:
    from skops.io import get_untrusted_types

    paths: list[str] = get_untrusted_types(data=content)
    for path in paths:
        module, _, name = path.rpartition(".")
        _allowed(module, name)
    return paths


def _allowed(module: str, name: str) -> Any:
    if f"{module}.{name}" in _HELPERS:
        return reduce(getattr, name.split("."), import_module(module))
    if is_listed(module):
        found = getattr(import_module(module), name, None)
        if isinstance(found, type) and is_listed(found.__module__):
            return found
    raise InputError(f"This model refers to {module}.{name}, which is no part of a plain scikit-learn or river model.")


def is_listed(module: str) -> bool:
    library, package, *_ = *module.split("."), ""
    return package in _PACKAGES.get(library, "").split()
