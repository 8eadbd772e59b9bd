# The C parts that need only libc. The Slurm plugin is compiled by `perflow site install`.
cmake_minimum_required(VERSION 3.18)
project(perflow C ASM)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(PF_OPTIMIZE -O2 CACHE STRING "How hard the compiler tries")

include_directories(runtime)
add_compile_definitions(_GNU_SOURCE)
# A preload must load under any libc, and fortified code does not under musl.
add_compile_options(${PF_OPTIMIZE} -Wall -Wextra -U_FORTIFY_SOURCE -fno-stack-protector
                    -fasynchronous-unwind-tables -fno-plt)
# Bind at load: the lazy binder must not run inside a signal handler.
add_link_options(LINKER:-z,now LINKER:-z,defs LINKER:--build-id)

add_library(grammar OBJECT
  runtime/grammar/events.c runtime/grammar/spec.c runtime/grammar/text.c
  runtime/core/objects.c runtime/sampling/perf.c)

add_library(perflow_grammar SHARED
  runtime/grammar/bindings.c runtime/grammar/config.c $<TARGET_OBJECTS:grammar>)

file(GLOB sampler_sources CONFIGURE_DEPENDS
  runtime/access/*.c runtime/core/*.c runtime/core/*.S runtime/heap/*.c runtime/io/*.c
  runtime/limits/*.c runtime/markers/*.c runtime/mpi/*.c runtime/openmp/*.c runtime/probes/*.c
  runtime/probes/*.S runtime/sampling/*.c runtime/signals/*.c runtime/signals/*.S runtime/spool/*.c
  runtime/unwind/*.c)
list(FILTER sampler_sources EXCLUDE REGEX "/(objects|perf)\\.c$")
add_library(perflow_mpi_sampler SHARED ${sampler_sources} $<TARGET_OBJECTS:grammar>)
target_link_options(perflow_mpi_sampler PRIVATE LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/versions.map)

add_subdirectory(runtime/trace)

# A probe saves only the general registers, so it must call no helper of the compiler's.
set_source_files_properties(runtime/probes/calls.c PROPERTIES
  COMPILE_OPTIONS "-O2;-mgeneral-regs-only;-fno-sanitize=all;-fno-builtin")

add_library(perflow_early SHARED runtime/probes/early/early.c runtime/probes/plan.c
  runtime/core/libc.c runtime/core/objects.c)
target_link_options(perflow_early PRIVATE LINKER:-z,initfirst LINKER:--no-as-needed)
target_link_libraries(perflow_early PRIVATE perflow_mpi_sampler)
set_target_properties(perflow_early PROPERTIES SKIP_BUILD_RPATH ON)

add_library(perflow_io SHARED runtime/io/wrappers/wrappers.c runtime/core/objects.c)
target_link_options(perflow_io PRIVATE LINKER:-z,nodelete)

add_library(perflow_heap SHARED runtime/heap/wrappers/blocks.c runtime/heap/wrappers/mappings.c
  runtime/heap/wrappers/operators.c runtime/core/objects.c)
target_compile_options(perflow_heap PRIVATE -fno-builtin)
target_link_options(perflow_heap PRIVATE LINKER:-z,nodelete)

install(TARGETS perflow_early perflow_grammar perflow_heap perflow_io perflow_mpi_sampler
        LIBRARY DESTINATION perflow/lib)
