add_library(perflow_trace SHARED
  analysis.c balance.c cache.c columns.c decode.c executions.c input.c lackey.c list.c live.c map.c
  record.c results.c reuse.c scan.c schedule.c uses.c)
target_include_directories(perflow_trace PRIVATE ..)
find_package(Threads REQUIRED)
target_link_libraries(perflow_trace PRIVATE Threads::Threads)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(perflow_trace PRIVATE -mpopcnt)
endif()

add_library(perflow_trace_region SHARED region.c ../../runtime/base/objects.c)

install(TARGETS perflow_trace perflow_trace_region LIBRARY DESTINATION perflow/lib)
