"""The job's code, or its BLAS, was not built to be fast."""

from collections.abc import Iterator
from dataclasses import dataclass

from perflow.findings.places import TimedPath, blamed_function
from perflow.findings.rule import Finding, rule
from perflow.findings.run_tables import RunTables
from perflow.symbols.names import short_name
from perflow.text import plural

_SHARE = 0.25
# A tuned BLAS only hands these products of matrices on to its kernels. The reference one, R's own
# and GSL's have their loops in them.
_PRODUCT = r"(cblas_)?[sdcz](gemm|symm|hemm|syrk|herk|syr2k|her2k|trmm|trsm)_?(64_)?"
# What OpenBLAS falls back to on a CPU that it does not know.
_OLDEST_KERNEL = r"[sdcz](gemm|trmm|trsm)_kernel\w*_(KATMAI|PRESCOTT)"
_SLOW_BLAS = f"regexp_full_match(function, '{_PRODUCT}|{_OLDEST_KERNEL}')"
_HOT = f"""SELECT run_id, function, module, self_s, {_SLOW_BLAS} AS is_blas FROM functions
    WHERE self_s > 0 AND (is_unoptimized OR {_SLOW_BLAS})"""
_CALLERS = """SELECT frames, modules, sum(cpu_s) AS seconds FROM stacks
    WHERE run_id = $run AND frames[-1] = $function GROUP BY ALL ORDER BY ALL"""
# The part of their time that a cure saves, at the least.
_BLAS_SAVING, _OPTIMIZER_SAVING = 0.8, 0.5


@dataclass(frozen=True)
class _Function:
    function: str
    module: str
    self_s: float
    is_blas: bool


def _wall_s(run: RunTables, functions: list[_Function]) -> float:
    return min(run.runtime_s, sum(each.self_s for each in functions) / run.cores)


def _caller(run: RunTables, hottest: _Function) -> str | None:
    paths = []
    for path in run.query(TimedPath, _CALLERS, function=hottest.function):
        is_library = ".so" in hottest.module
        end = max(1, path.modules.index(path.modules[-1]) if is_library else len(path.frames) - 1)
        paths.append(TimedPath(path.frames[:end], path.modules[:end], path.seconds))
    return blamed_function(paths)


def _slow_blas(run: RunTables, functions: list[_Function]) -> Iterator[Finding]:
    if not run.is_large(wall_s := _wall_s(run, functions), _SHARE):
        return
    hottest = max(functions, key=lambda each: each.self_s)
    caller = _caller(run, hottest)
    is_fallback = "_kernel" in hottest.function
    yield Finding(
        "slow_blas",
        _BLAS_SAVING * wall_s,
        f"Products of matrices took {run.share(wall_s)}, in an unoptimized BLAS: "
        f"{hottest.function} in {hottest.module}.",
        (f"They are called from {short_name(caller)}. " if caller else "")
        + (
            "That is OpenBLAS's kernel for CPUs without AVX."
            if is_fallback
            else "A tuned BLAS is often ten times as fast as these plain loops."
        ),
        "Use a newer OpenBLAS, or name the CPU in OPENBLAS_CORETYPE."
        if is_fallback
        else "Link or load OpenBLAS, MKL or BLIS in its place. R, numpy and Octave need no change.",
        function=hottest.function,
    )


def _unoptimized(run: RunTables, functions: list[_Function]) -> Iterator[Finding]:
    if not run.is_large(wall_s := _wall_s(run, functions), _SHARE):
        return
    hottest = max(functions, key=lambda each: each.self_s)
    others = f" and {plural(len(functions) - 1, 'other function')}" if functions[1:] else ""
    yield Finding(
        "unoptimized",
        _OPTIMIZER_SAVING * wall_s,
        f"{hottest.module} was built without optimization, and {short_name(hottest.function)}"
        f"{others} took {run.share(wall_s)}.",
        "That code loads each variable from memory again for every use.",
        "Build with -O2 or -O3. With CMake, set -DCMAKE_BUILD_TYPE=RelWithDebInfo.",
        function=hottest.function,
    )


@rule("slow_blas", "unoptimized")
def slow_builds(run: RunTables) -> Iterator[Finding]:
    functions = run.rows(_Function, _HOT)
    yield from _slow_blas(run, [each for each in functions if each.is_blas])
    yield from _unoptimized(run, [each for each in functions if not each.is_blas])


RULES = (slow_builds,)
