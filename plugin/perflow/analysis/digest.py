"""A period's runs on one page: what they used, what they wasted, and what has become slower."""

from dataclasses import dataclass
from datetime import UTC, datetime

from perflow.analysis import named_queries
from perflow.analysis.compare.regressions import Regression, find_regressions
from perflow.analysis.query import Connection, T, fetch, typed_rows
from perflow.store.paths import Store
from perflow.store.site_views import SiteViews
from perflow.store.views import views_in

_TOP = 10
_QUERIES = ("apps", "wasted", "wasted-gpus", "slow-nodes")


@dataclass(frozen=True)
class Ending:
    state: str
    runs: int
    core_hours: float


@dataclass(frozen=True)
class AppUse:
    app: str | None
    core_hours: float | None
    runs: int
    users: int
    parallel_efficiency: float | None


@dataclass(frozen=True)
class Waste:
    user_name: str
    app: str | None
    kind: str
    core_hours: float | None
    runs: int
    worst_run: str | None


@dataclass(frozen=True)
class GpuWaste:
    user_name: str
    app: str | None
    idle_gpu_hours: float
    gpu_hours: float
    unused_gpu_hours: float
    runs: int
    worst_run: str


@dataclass(frozen=True)
class SlowNode:
    host: str
    times_as_long: float
    runs: int
    apps: int


@dataclass(frozen=True)
class Digest:
    """`user` is None if it has all runs that its maker may read."""

    user: str | None
    days: int
    made_at: datetime
    coverage: str
    endings: list[Ending]
    regressions: list[Regression]
    apps: list[AppUse]
    waste: list[Waste]
    gpu_waste: list[GpuWaste]
    slow_nodes: list[SlowNode]


def _rows(connection: Connection, kind: type[T], name: str, days: int) -> list[T]:
    result = connection.execute(named_queries.find_named(name).sql, {"days": days, "top": _TOP})
    return list(typed_rows(result, kind))


def build_digest(
    store: Store, user: str | None, days: int, percent: float, *, redact: bool = False
) -> Digest:
    views = views_in(" ".join(named_queries.find_named(name).sql for name in _QUERIES))
    with SiteViews(store, days, user).connect(views) as connection:
        return Digest(
            user=user,
            days=days,
            made_at=datetime.now(UTC),
            coverage=named_queries.coverage(connection, store, days),
            endings=fetch(connection, Ending, "endings", days=days),
            regressions=find_regressions(store, user, percent, redact=redact) if percent else [],
            apps=_rows(connection, AppUse, "apps", days),
            waste=_rows(connection, Waste, "wasted", days),
            gpu_waste=_rows(connection, GpuWaste, "wasted-gpus", days),
            slow_nodes=_rows(connection, SlowNode, "slow-nodes", days),
        )
