"""A strategy for use and audit outside Python: the decision rule as ONNX, and a table of its decisions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gbwm_gym.analysis.export.policy_table import policy_table
from gbwm_gym.files import PathLike, atomic_path
from gbwm_gym.imports import require
from gbwm_gym.strategies import Strategy
from gbwm_gym.tables import write_table

if TYPE_CHECKING:
    import onnx

__all__ = ["policy_table", "to_onnx", "write_onnx", "write_policy_table"]


def to_onnx(strategy: Strategy) -> onnx.ModelProto:
    """`Strategy.decide` and `Strategy.chance` as one model. docs/reports.md lists its inputs and outputs."""
    require("onnx", "onnx")
    from gbwm_gym.analysis.export.rule import decision_model

    return decision_model(strategy)


def write_onnx(strategy: Strategy, path: PathLike) -> None:
    model = to_onnx(strategy)
    with atomic_path(path) as scratch:
        scratch.write_bytes(model.SerializeToString())


def write_policy_table(strategy: Strategy, path: PathLike) -> None:
    """Write `policy_table` as CSV or Parquet, by the suffix."""
    write_table(policy_table(strategy), path)
