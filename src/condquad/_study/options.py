"""The options of a study, which its file keeps, and those of one call that runs f."""

import json
from dataclasses import asdict, dataclass, fields
from typing import Any

from .._arguments import check_flags, read_count
from .._emulators.bounds import Bounds, GivenBounds
from .._emulators.search_space import Kernels
from .._kernels.kernels import RBF, Kernel, Matern


class _Omitted:
    def __repr__(self) -> str:
        return "<the study's own>"


LEFT_OUT: Any = _Omitted()
_KERNELS = ("kernel", "theta_kernel")


@dataclass(frozen=True)
class StudyOptions:
    """The options that `parametric` describes. Any may be LEFT_OUT, until `over` fills it in."""

    method: str = "auto"
    design: str = "auto"
    n_theta: int | None = None
    kernel: Kernel | None = None
    theta_kernel: Kernel | None = None
    bounds: GivenBounds = None

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "StudyOptions":
        stored = {field.name: record[field.name] for field in fields(cls)}
        for key in _KERNELS:
            if (kernel := stored[key]) is not None:
                stored[key] = Matern(**kernel) if "nu" in kernel else RBF(**kernel)
        return cls(**stored)

    @property
    def record(self) -> dict[str, Any]:
        """The options as JSON data."""
        record = asdict(self) | {"bounds": Bounds.read(self.bounds).stated}
        return dict(json.loads(json.dumps(record, default=int)))

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not LEFT_OUT}

    def over(self, others: "StudyOptions") -> "StudyOptions":
        """These options, with `others` wherever one is left out."""
        return StudyOptions(**vars(others) | self.given)

    @property
    def kernels(self) -> Kernels:
        return Kernels(self.kernel, self.theta_kernel)


@dataclass(frozen=True)
class RunOptions:
    """How one call runs f, as `parametric` describes it."""

    vectorized: bool = True
    executor: Any = None
    overlap: bool = False
    chunk_size: int | None = None
    timeout: float | None = None

    def __post_init__(self) -> None:
        check_flags(vectorized=self.vectorized, overlap=self.overlap)
        if self.chunk_size is not None:
            object.__setattr__(self, "chunk_size", read_count(self.chunk_size, "chunk_size", 1))
