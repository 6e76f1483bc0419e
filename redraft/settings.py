"""Immutable settings objects, checked when they are made."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, TypeVar, dataclass_transform

from pydantic import AfterValidator, ConfigDict, Field, ValidationError
from pydantic.dataclasses import dataclass

from redraft.errors import RedraftError

T = TypeVar("T")
# The metadata of a field that code sets, and that is no option of the command line.
INTERNAL = {"internal": True}
_CHECKS = ConfigDict(
    extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, coerce_numbers_to_str=True
)


def _drawable(temperature: float) -> float:
    if 0 < temperature < 1e-6:  # Logits divided by it would overflow.
        raise ValueError("it should be 0, which is greedy, or at least 1e-6")
    return temperature


# Limits far beyond any real use, so that a slip of the finger is refused and fills no memory.
MAX_STEPS = 65_536
Steps = Annotated[int, Field(ge=1, le=MAX_STEPS)]
Length = Annotated[int, Field(ge=1, le=131_072)]
Size = Annotated[int, Field(ge=1, le=4096)]
Layers = Annotated[int, Field(ge=1, le=48)]
BatchSize = Annotated[int, Field(ge=1, le=1 << 20)]
TopP = Annotated[float, Field(gt=0, le=1)]
Temperature = Annotated[float, Field(ge=0, le=1e6), AfterValidator(_drawable)]


@dataclass_transform(frozen_default=True, kw_only_default=True)
def settings(cls: type[T]) -> type[T]:
    """Make ``cls`` a frozen dataclass that rejects unknown fields and values out of range."""
    return dataclass(cls, frozen=True, kw_only=True, config=_CHECKS)  # type: ignore[return-value]


@contextmanager
def checked(group: str = "") -> Iterator[None]:
    """Report a rejected value under its name on the command line, ``group.field``."""
    try:
        yield
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(filter(None, [group, *map(str, problem["loc"])]))
        given = f" is {problem['input']!r:.80}" if problem["loc"] else ""
        cause = "no such option" if problem["type"].startswith("unexpected") else problem["msg"]
        cause = cause.removeprefix("Value error, ")
        raise RedraftError(f"{name}{given}: {cause[0].lower()}{cause[1:]}.") from error
