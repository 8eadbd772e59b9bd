add_library(perflow_trace SHARED
  analysis.c balance.c cache.c decode.c input.c lackey.c map.c record.c results.c reuse.c
  scan.c schedule.c)
target_include_directories(perflow_trace PRIVATE ..)
find_package(Threads REQUIRED)
target_link_libraries(perflow_trace PRIVATE Threads::Threads)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(perflow_trace PRIVATE -mpopcnt)
endif()
install(TARGETS perflow_trace LIBRARY DESTINATION perflow/lib)
