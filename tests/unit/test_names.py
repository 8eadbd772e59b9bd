import io
import string
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perflow.errors import DamagedFileError
from perflow.model.app import app_of
from perflow.model.categories import category_below
from perflow.symbols.elf import Elf
from perflow.symbols.names import demangle, module_name, short_name


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN3foo3barEi", "foo::bar(int)"),
        ("_ZN3foo3barEi.constprop.0.isra.0.cold", "foo::bar(int)"),
        ("_Z4stepv._omp_fn.0", "step()._omp_fn.0"),
        ("solve.part.3", "solve"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
        ("__heat_flow_MOD_diffuse", "heat_flow::diffuse"),
        ("heat_mp_diffuse_", "heat::diffuse"),
        ("_QMheatPdiffuse", "heat::diffuse"),
        ("contained.0", "contained"),
        ("_ZN5align4seed6extend17h0123456789abcdefE", "align::seed::extend"),
        ("_ZN5align4seed6extend17hfedcba9876543210E.llvm.42", "align::seed::extend"),
        (
            "_ZN36_$LT$a..Read$u20$as$u20$a..Score$GT$5score17h0123456789abcdefE",
            "<a::Read as a::Score>::score",
        ),
        ("_ZN1a4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE", "a::main::{{closure}}"),
        ("_RNvNtCs1a2B3c_5align4seed6extend", "align::seed::extend"),
        ("_RNvNtCsZ9y8X7_5align4seed6extend.llvm.42", "align::seed::extend"),
        ("_RINvCs1_1a4sorthEB2_", "a::sort::<u8>"),
        ("_RNCNvCs1_1a4main0B3_", "a::main::{closure#0}"),
        ("_RNvXCs1_1aNtB2_4ReadNtB2_5Score5score", "<a::Read as a::Score>::score"),
        ("_RNvC1au9gre_6ka8i", "a::größe"),
        ("_RINIT", "_RINIT"),
        ("dgemm_", "dgemm_"),
        ("_Znot mangled", "_Znot mangled"),
        ("f", "f"),
    ],
)
def test_demangle(symbol, name):
    assert demangle(symbol) == name


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("void ns::sort<std::pair<int, int> >(int (*)(int), long) const", "ns::sort"),
        ("(anonymous namespace)::step(double)", "(anonymous namespace)::step"),
        ("main::{lambda(int)#1}::operator()(int) const", "main::{lambda#1}::operator()"),
        ("Vec::operator<<(Vec const&)", "Vec::operator<<"),
        ("bool operator< <int>(A<int>, A<int>)", "operator<"),
        ("operator new(unsigned long)", "operator new"),
        ("step(int)._omp_fn.2", "step._omp_fn.2"),
        ("libx.so+0x10", "libx.so+0x10"),
        ("<a::Read as a::Score>::score", "<a::Read as a::Score>::score"),
        ("<a::Read<(u8, V<u8>)> as a::Score>::score::<f64>", "<a::Read as a::Score>::score"),
        ("a::sort::<fn(u8) -> V<u8>, u8>::{closure#0}", "a::sort::{closure#0}"),
        ("<fn() -> u8 as FnOnce<()>>::call_once", "<fn() -> u8 as FnOnce>::call_once"),
        ("core::slice::<impl [T]>::sort", "core::slice::<impl [T]>::sort"),
    ],
)
def test_short_name(name, short):
    assert short_name(name) == short


@given(st.sampled_from(["", "_ZN", "_RNv"]), st.text("_ZNBC13foEi.:<>() @\n", min_size=1))
def test_no_symbol_loses_its_name(start, rest):
    assert short_name(demangle(start + rest))


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/usr/lib/libmpi.so.40.30.4", "libmpi.so"),
        ("/lib64/libc-2.17.so", "libc.so"),
        ("/x/libopenblasp-r0.3.21.so", "libopenblas.so"),
        ("/x/libgfortran-040039e1.so.5.0.0", "libgfortran.so"),
        ("/x/_umath.cpython-311-x86_64-linux-gnu.so", "_umath.so"),
        ("/lib/ld-linux-x86-64.so.2", "ld-linux-x86-64.so"),
        ("/x/my.solver", "my.solver"),
    ],
)
def test_module_name(path, name):
    assert module_name(path) == name


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/bin/python3.11 -X dev -u a/train.py -m x", "train.py"),
        ("/bin/python3 -um pkg.main x.py", "pkg.main"),
        ("/bin/python3 -m mpi4py ring.py", "ring.py"),
        ("/bin/python3 -c print(1) x.py", "python3"),
        ("/lib/R --no-echo --file=fit.R --args 3", "fit.R"),
        ("/bin/julia -t 4 --project=. sim.jl", "sim.jl"),
        ("/bin/java -Xmx2g -jar lib/gatk.jar run", "gatk.jar"),
        ("/bin/java -cp a.jar org.Main", "org.Main"),
        ("/bin/Ray input.py", "Ray"),
    ],
)
def test_an_interpreter_s_app(command, name):
    assert app_of(command.split()[0], command.split()).name == name


@pytest.mark.parametrize(
    ("path", "category"),
    [
        ("main@app MPI_Recv@libmpi.so read@libc.so", "mpi"),
        ("main@app fwrite@libc.so memcpy@libc.so", "io"),
        ("main@app read@app", "compute"),
        ("main@app GOMP_parallel@libgomp.so main._omp_fn.0@app memcpy@libc.so", "compute"),
        ("main._omp_fn.0@app GOMP_barrier@libgomp.so syscall@libc.so", "spin"),
        ("blas_thread_server@libopenblas.so dgemm_kernel@libopenblas.so", "compute"),
        ("main@app step@libmpiano.so", "compute"),
        ("main@app MPI_Test@libperflow_mpi_sampler.so [perflow]@libperflow_mpi_sampler.so", "mpi"),
        ("main@app __kmpc_barrier@libomp.so sched_yield@libc.so", "spin"),
        ("main._omp_fn.0@app GOMP_barrier@libgomp.so main._omp_fn.1@app", "compute"),
    ],
)
def test_categories(path, category):
    found = "compute"
    for frame in path.split():
        found = category_below(found, *frame.split("@"))
    assert found == category


@pytest.mark.parametrize("sections", [0, 3, 66_000])
def test_the_build_id_is_found_with_any_number_of_sections(tmp_path, sections):
    source = "".join(f'.section .extra{n},""\n.byte 1\n' for n in range(sections))
    (tmp_path / "a.s").write_text(f"{source}.section .debug_info\n.byte 1\n")
    command = "ld", "-r" if sections else "-shared", "--build-id=0x0123456789", "a.o", "-o", "a"
    subprocess.run(["as", "a.s", "-o", "a.o"], cwd=tmp_path, check=True)
    subprocess.run(command, cwd=tmp_path, check=True)
    content = bytearray((tmp_path / "a").read_bytes())
    if not sections:
        content[40:48] = bytes(8)  # e_shoff
    elf = Elf(io.BytesIO(content), "a")
    assert (elf.build_id, elf.has_lines) == ("0123456789", sections > 0)


@given(data=st.data())
def test_a_damaged_binary_is_read_or_refused(apps, data):
    content = bytearray(apps.split.read_bytes())
    places = st.integers(0, 1000) | st.integers(len(content) - 2500, len(content))
    for at, junk in data.draw(
        st.lists(st.tuples(places, st.binary(min_size=1, max_size=8)), max_size=6)
    ):
        content[at : at + len(junk)] = junk
    try:
        elf = Elf(io.BytesIO(content), "app")
        found = [symbol.start for table in elf.symbol_tables() for symbol in table.before(0x1200)]
        result = (
            max([*found, elf.function_start(0x1200) or 0]) <= 0x1200
            and len(elf.build_id or "") <= 64
        )
    except DamagedFileError as error:
        result = "app is not a whole ELF file" in str(error)
    assert result


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_Z5solvev._omp_fn.0", "solve()._omp_fn.0"),
        ("_Z5solvev.omp_outlined", "solve().omp_outlined"),
        ("L__Z5solvev_12__par_region0_2_0", "solve().par_region0"),
        ("__nv__Z5solvev_F1L12_1", "solve().F1L12"),
    ],
)
def test_an_openmp_region_has_its_function_s_name(symbol, name):
    assert demangle(symbol) == name


@pytest.mark.parametrize("file", ["libopenblasp-r0.3.21.so", "libopenblas_zenp-r0-15028c96.3.9.so"])
def test_openblas_has_one_name(file):
    assert module_name(file) == "libopenblas.so"


def test_a_name_that_doubles_at_each_level_is_cut_short():
    def doubling(levels):
        digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
        return "_ZN4deep4stepE1PIiiE" + "".join(f"S0_IS{n}_S{n}_E" for n in digits[1 : levels + 1])

    assert demangle(doubling(1)) == "deep::step(P<int, int>, P<P<int, int>, P<int, int> >)"
    assert 4096 < len(demangle(doubling(8))) < 65536
    assert demangle(doubling(34)) == "deep::step<…>"


def test_a_rust_name_that_doubles_at_each_level_stays_mangled():
    def doubling(levels):
        """Each level is a pair: the next level, and a reference to the place where that starts."""
        digits, first = string.digits + string.ascii_letters, len("INvC1a1f")
        ends = (f"B{digits[first + level]}_E" for level in reversed(range(levels)))
        return f"_RINvC1a1f{'T' * levels}h{''.join(ends)}E"

    assert demangle(doubling(2)) == "a::f::<((u8, u8), (u8, u8))>"
    assert demangle(doubling(50)) == doubling(50)
    assert demangle(doubling(1)) == "a::f::<(u8, u8)>"  # by a new helper
