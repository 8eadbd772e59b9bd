"""Classifies a call path as compute, mpi, io, spin or gpu."""

import re
from functools import lru_cache

CATEGORIES = ("compute", "mpi", "io", "spin", "gpu")

_MPI_MODULE = re.compile(
    r"lib(mpi(ch|fort|cxx|_\w+|ch\w+)?|open-(pal|rte)|pmix|uc[pstm]|fabric)\.so|mca_\w+\.so"
)
_MPI_FUNCTION = re.compile(r"P?MPI_[A-Z][a-z_0-9]+")
_C_LIBRARIES = ("libc.so", "libpthread.so")
_IO_FUNCTION = re.compile(
    r"_*(libc_|wrap_+)?(p?(read|write)v?"
    r"|f(read|write|open|close|flush|seeko?|gets|puts|sync|datasync)|f?(get|put)c|getline"
    r"|open(at)?|creat|close|lseek|[fl]?stat(at|x)?|(isoc\d+_)?v?f?(printf|scanf)|puts|getdelim"
    r"|readdir|mkdir|unlink(at)?|rename(at)?|ftruncate|sendfile)(64)?(_unlocked|_chk|_nocancel)?"
    r"|_IO_(new_)?(file_\w+|f?(get|put)c|f(read|write|open|close|flush|gets|puts))"
)
_FORTRAN_IO = re.compile(r"_gfortran_(st_|transfer_)\w+")
_OPENMP_RUNTIME = re.compile(r"lib(gomp|omp|iomp5)\.so")
_OPENBLAS = re.compile(r"lib(scipy_)?openblas.*\.so")
# The waits of OpenBLAS, of GROMACS's thread-MPI, of TBB and of NCCL's helper. Other spin loops, and
# those inside a function that also computes, are found by their instructions.
_SPINS = re.compile(
    r"blas_thread_server|exec_blas_async_wait|pthread_spin_lock"
    r"|tMPI_(Event_wait|Barrier_wait|Spinlock_barrier_wait|Wait_process_incoming)(\(.*)?"
    r"|(.* )?tbb::.*::receive_or_steal_task\b.*|ncclProxyProgress(\(.*)?"
)
# Calls that return when the GPU has done something, or that ask whether it has. A copy to or from
# ordinary memory waits, even under the name Async.
_GPU_WAIT = re.compile(
    r"(cu|cuda|hip)(Ctx|Device|Thread|Stream|Event)(Synchronize|Query)(_v\d)?(_pt[sd][zs]|_spt)?"
    r"|(cu|cuda|hip)Memcpy\w*|hsa_signal_wait_\w+|rocr::\S+Signal::Wait(Relaxed|Acquire)\(.*"
    r"|p?nccl(AllReduce|AllGather|AlltoAll|Reduce(Scatter)?|Broadcast|Bcast|Send|Recv|GroupEnd)"
    r"|c10d::ProcessGroupNCCL::WorkNCCL::(wait|synchronize\w*)\(.*"
    r"|(PO)?cl(Finish|WaitForEvents|Enqueue(Read|Write|Map)(Buffer(Rect)?|Image))|_pocl_kernel_\w+"
)
_POCL = re.compile(r"libpocl(-devices-\w+)?\.so")
# OpenCL's loader jumps into these, and leaves no frame that has the call's name.
_GPU_DRIVER = re.compile(rf"lib(cuda|amdhip64|nvidia-opencl|amdocl64|igdrcl)\.so|{_POCL.pattern}")
_SLEEP = re.compile(
    r"_*(new_)?(pthread_cond_\w*wait|sem_\w*wait|sched_yield"
    r"|(libc_)?p?poll|(clock_)?(nano|u)sleep)\d*"
)
_LOCK_CALL = re.compile(
    r"_*(GI_+)?(pthread_(mutex|rwlock|spin)_\w*lock\w*|lll_(mutex_)?lock_\w+|flock|lockf(64)?"
    r"|(libc_)?fcntl(64)?|GOMP_(critical(_name)?|atomic)_start|omp_set_(nest_)?lock_?|kmpc_critical\w*)"
)


def is_yield(function: str) -> bool:
    """Most of the time of a loop around it is in the kernel, where no sample is taken."""
    return function.lstrip("_") == "sched_yield"


def is_lock_call(function: str) -> bool:
    """Takes or releases a lock. A condition or a barrier is none, since idle threads wait there."""
    return bool(_LOCK_CALL.fullmatch(function))


def is_gpu_driver(module: str | None) -> bool:
    """They are stripped. A thread that spins or sleeps in one is waiting for the GPU."""
    return bool(_GPU_DRIVER.fullmatch(module or ""))


def is_openmp_runtime(module: str | None) -> bool:
    return bool(_OPENMP_RUNTIME.fullmatch(module or ""))


def has_idle_threads(module: str | None) -> bool:
    """Whether it keeps threads of its own, which spin while they have no work."""
    return is_openmp_runtime(module) or bool(_OPENBLAS.fullmatch(module or ""))


def mpi_call(function: str) -> str | None:
    """Its C name, if it is one of MPI's calls."""
    return function.removeprefix("P") if _MPI_FUNCTION.fullmatch(function) else None


@lru_cache(maxsize=1 << 16)
def category_below(above: str, function: str, module: str, module_above: str = "") -> str:
    """The category of a frame whose caller's is `above`."""
    if above == "mpi" or _MPI_MODULE.fullmatch(module) or _MPI_FUNCTION.fullmatch(function):
        return "mpi"
    if above == "gpu" or _GPU_WAIT.fullmatch(function):
        return "gpu"
    if is_gpu_driver(module_above) and _SLEEP.fullmatch(function):
        return "gpu"
    # PoCL's device is threads of its own, which start in it.
    if module_above in _C_LIBRARIES and _POCL.fullmatch(module):
        return "gpu"
    in_libc = module in _C_LIBRARIES
    if above == "io" or _FORTRAN_IO.fullmatch(function):
        return "io"
    if (in_libc or module == "libperflow_io.so") and _IO_FUNCTION.fullmatch(function):
        return "io"
    # Time in an OpenMP runtime itself is waiting. What it calls in the program is work again.
    if is_openmp_runtime(module) or _SPINS.fullmatch(function) or is_yield(function):
        return "spin"
    # In a stripped OpenBLAS, the idle loop is known by being what its threads start in.
    if module_above in _C_LIBRARIES and _OPENBLAS.fullmatch(module):
        return "spin"
    return "spin" if above == "spin" and (in_libc or module == "[vdso]") else "compute"
