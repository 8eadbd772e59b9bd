"""The Pythons and JVMs to test with: the system's, and those that scripts/pythons has installed."""

import pytest

from harness.apps import ROOT, SOURCES, need

SCRIPTS = SOURCES / "scripts"
_INSTALLED = ROOT / ".cache/interpreters"
_ALWAYS = ("python-3.8", "python-3.14t", "python-3.15")


def _names(kind):
    found = {path.name for path in _INSTALLED.glob(f"{kind}-*")}
    return ["system", *sorted(found | {name for name in _ALWAYS if name.startswith(kind)})]


each_python = pytest.mark.parametrize("version", _names("python"))
each_java = pytest.mark.parametrize("version", _names("openjdk"))
both_ways = pytest.mark.parametrize(
    "spec", ["preload", pytest.param("nopreload", marks=pytest.mark.undisturbed)]
)


def python(version="system"):
    if version == "system":
        return need("/usr/bin/python3")
    if not (path := _INSTALLED / version / "bin/python").exists():
        pytest.skip(f"conda-forge's {version} is not installed")
    return path


def java(version):
    return need("java") if version == "system" else _INSTALLED / version / "bin/java"


def heavy_percent(user):
    """For the programs named split."""
    return user.value("""
        select 100 * sum(total_s) filter (function like '%heavy') / sum(total_s)
        from functions where regexp_matches(function, '(^|[.])(heavy|light)$')""")


def unread_share(user):
    return user.value("select sum(unread) / sum(stacks) from interpreters")
