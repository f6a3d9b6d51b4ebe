"""Building objects from config nodes with a `_target_`. Built-in parts and users' own come in the same way."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, update_wrapper
from typing import Any

import cloudpickle
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from apex.config.plugins import resolve
from apex.config.redaction import redacted
from apex.core.errors import InputError, require
from apex.core.hashing import digest

Spec = Mapping[str, Any]
"""A config node with a `_target_`."""


@dataclass(frozen=True)
class Factory:
    """A checked node, not yet built. It can be sent to another process and built there."""

    key: str
    target: Callable[..., Any]
    arguments: Mapping[str, Any]
    identity: str

    def __call__(self, **given: Any) -> Any:
        return self._build(given, {})

    def takes(self, argument: str) -> bool:
        """Whether the target has a parameter of this name that its node does not set."""
        return argument in inspect.signature(self.target).parameters and argument not in self.arguments

    def bound(self) -> Callable[..., Any]:
        """Return the target, a function, with the node's values as its keyword arguments."""
        return update_wrapper(replace(self, target=partial(partial, self.target))(), self.target)

    def _build(self, given: Mapping[str, Any], built: dict[str, Any]) -> Any:
        """Build the target. `built` holds the nodes built so far, so that equal ones, such as encoders, are shared."""

        def value(item: Any) -> Any:
            if isinstance(item, Factory):
                if item.identity not in built:
                    built[item.identity] = item._build({}, built)
                return built[item.identity]
            if isinstance(item, dict):
                return {name: value(inner) for name, inner in item.items()}
            return [value(inner) for inner in item] if isinstance(item, list) else item

        arguments = value(dict(self.arguments))
        try:
            return self.target(**{**arguments, **given})
        except InputError as error:
            of_a_key = str(error).partition(" ")[0] in arguments
            raise InputError(f"{self.key}{'.' if of_a_key else ': '}{error}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        # Ray has a cloudpickle of its own, which does not know that users' files go by value.
        return _unpack, (cloudpickle.dumps((self.key, self.target, self.arguments, self.identity)),)


def build_together(*factories: Factory) -> list[Any]:
    """Build several nodes at once, so that equal nodes inside them become one object."""
    built: dict[str, Any] = {}
    return [each._build({}, built) for each in factories]


def _unpack(packed: bytes) -> Factory:
    return Factory(*cloudpickle.loads(packed))


def factory(key: str, spec: Spec, given: tuple[str, ...] = (), positional: int = 0) -> Factory:
    """Resolve a node, and check its keys and plain values.

    The caller will add the arguments named in `given`, and as many as `positional` at the front.
    """
    require(isinstance(spec.get("_target_"), str), f"{key}._target_ is missing; name the class to build")
    try:
        target = resolve(spec["_target_"])
    except InputError as error:
        raise InputError(f"{key}._target_: {error}") from error
    parameters = dict(list(inspect.signature(target).parameters.items())[positional:])
    named = {n: p for n, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL) and n not in given}
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    arguments = {name: _nested(f"{key}.{name}", value) for name, value in spec.items() if name != "_target_"}
    for name, value in arguments.items():
        require(
            name in named or open_ended, f"unknown config key {key}.{name}; {key} takes: {', '.join(named) or 'no key'}"
        )
        if name in named and "_target_" not in str(spec[name]):
            arguments[name] = _checked(f"{key}.{name}", value, named[name].annotation, target)
    for name, parameter in named.items():
        require(name in arguments or parameter.default is not parameter.empty, f"{key}.{name} is missing; set it")
    return Factory(key, target, arguments, digest(spec))


def explained(error: ValidationError, section: str = "") -> InputError:
    """Turn pydantic's first complaint into a short error that names the key.

    Under a `section`, the value was checked as the one item of a tuple.
    """
    first = error.errors()[0]
    path = [section, *first["loc"][1:]] if section else first["loc"]
    key = ".".join(str(name) for name in path if not re.search(r"[\[(]|^(str|int|float|bool)$", str(name)))
    if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return InputError(f"unknown config key {key}; remove it. `apex train --cfg` lists the keys")
    if first["type"] == "value_error":
        return InputError(f"{key}.{first['ctx']['error']}")
    shown = "" if first["type"] == "missing" else f" is {redacted(first['input'], tuple(key.split('.')))!r}"
    return InputError(f"{key}{shown}: {first['msg'].lower()}")


def _nested(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return factory(key, value) if "_target_" in value else {n: _nested(f"{key}.{n}", v) for n, v in value.items()}
    return [_nested(f"{key}.{i}", item) for i, item in enumerate(value)] if isinstance(value, list) else value


def _checked(key: str, value: Any, annotation: Any, target: Callable[..., Any]) -> Any:
    if annotation is inspect.Parameter.empty:
        return value
    try:
        if isinstance(annotation, str):  # As under `from __future__ import annotations`.
            annotation = eval(annotation, vars(inspect.getmodule(target)))
        return TypeAdapter(tuple[annotation], config={"extra": "forbid"}).validate_python((value,))[0]
    except ValidationError as error:
        raise explained(error, key) from None
    except (PydanticUserError, NameError):  # A type that plain config values cannot be checked against.
        return value
