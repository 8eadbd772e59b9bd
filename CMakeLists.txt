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
  runtime/base/objects.c runtime/base/text.c runtime/grammar/events.c
  runtime/grammar/perf_events.c runtime/grammar/processor.c runtime/grammar/spec.c)

add_library(perflow_grammar SHARED runtime/grammar/bindings.c runtime/grammar/config.c
  runtime/grammar/libraries.c runtime/base/environment.c $<TARGET_OBJECTS:grammar>)

# A subfolder of a source is a library of its own.
file(GLOB sampler_sources CONFIGURE_DEPENDS runtime/*/*.[cS] runtime/sources/*/*.[cS])
list(FILTER sampler_sources EXCLUDE REGEX "/runtime/(grammar/[^/]*|base/objects.c|base/text.c)$")
add_library(perflow_mpi_sampler SHARED ${sampler_sources} $<TARGET_OBJECTS:grammar>)
target_link_options(perflow_mpi_sampler PRIVATE LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/versions.map)

# Adding to two counters in one vector register takes longer than adding to each.
set_source_files_properties(runtime/sources/mpi/wrappers.c PROPERTIES
  COMPILE_OPTIONS -fno-tree-slp-vectorize)

file(GLOB observer_sources CONFIGURE_DEPENDS observer/*.c observer/gpus/*.c runtime/interpreters/*.c
  runtime/spool/*.c runtime/unwind/*.c)
add_executable(perflow-observer ${observer_sources} runtime/sampling/plan.c runtime/base/clock.c
  runtime/base/environment.c runtime/base/libc.c runtime/base/maps.c runtime/base/memory.c
  $<TARGET_OBJECTS:grammar>)
target_link_options(perflow-observer PRIVATE LINKER:--wrap=__libc_start_main LINKER:--no-as-needed)
target_link_libraries(perflow-observer PRIVATE -l:libdl.so.2) # where dlopen is, before glibc 2.34

add_subdirectory(tools/memory_sampler)
add_subdirectory(tools/trace)

# A probe saves only the general registers, so it must call no helper of the compiler's.
set_source_files_properties(runtime/sources/probes/calls.c PROPERTIES
  COMPILE_OPTIONS "-O2;-mgeneral-regs-only;-fno-sanitize=all;-fno-builtin")

add_library(perflow_early SHARED runtime/sources/probes/early/early.c runtime/sources/probes/plan.c
  runtime/base/libc.c runtime/base/objects.c)
target_link_options(perflow_early PRIVATE LINKER:-z,initfirst LINKER:--no-as-needed)
target_link_libraries(perflow_early PRIVATE perflow_mpi_sampler)
set_target_properties(perflow_early PROPERTIES SKIP_BUILD_RPATH ON)

add_library(perflow_io SHARED runtime/sources/io/wrappers/wrappers.c runtime/base/objects.c)
target_link_options(perflow_io PRIVATE LINKER:-z,nodelete)

add_library(perflow_heap SHARED runtime/sources/heap/wrappers/blocks.c runtime/sources/heap/wrappers/mappings.c
  runtime/sources/heap/wrappers/operators.c runtime/base/objects.c)
target_compile_options(perflow_heap PRIVATE -fno-builtin)
target_link_options(perflow_heap PRIVATE LINKER:-z,nodelete)

install(TARGETS perflow_early perflow_grammar perflow_heap perflow_io perflow_mpi_sampler
        LIBRARY DESTINATION perflow/lib)
install(TARGETS perflow-observer RUNTIME DESTINATION perflow/lib)

# The pages need one file of Plotly's package, which is some 70 MB.
if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import plotly; print(plotly.__path__[0], end='')"
                  OUTPUT_VARIABLE plotly_package)
  install(FILES "${plotly_package}/package_data/plotly.min.js" DESTINATION perflow/lib)
endif()
