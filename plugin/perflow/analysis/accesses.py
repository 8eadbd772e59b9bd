"""A run's sampled memory accesses, one by one."""

from collections.abc import Iterator
from dataclasses import dataclass

from perflow.analysis.query import Connection, fetch, stream
from perflow.analysis.scope import Scope, check_scope
from perflow.errors import PerFlowError


@dataclass(frozen=True)
class Access:
    variable: str | None
    file: str | None
    line: int | None
    ip: int
    is_in_program: bool
    time_ns: int
    latency: int | None
    data_source: int | None
    level: str | None
    address: int | None
    cpu: int | None


@dataclass(frozen=True)
class Sampled:
    """`topology` is that of the first node, where it is known."""

    samples: int
    cpus: list[int]
    topology: str | None


def sampled_accesses(connection: Connection, scope: Scope) -> tuple[Sampled, Iterator[Access]]:
    check_scope(connection, scope)
    (found,) = fetch(connection, Sampled, "sampled_accesses", **vars(scope))
    if not found.samples:
        raise PerFlowError(
            f"run {scope.run} has no memory accesses. They need --perflow=mem, and perf events: "
            "`perflow events` says whether those work."
        )
    return found, stream(connection, Access, "accesses", **vars(scope))
