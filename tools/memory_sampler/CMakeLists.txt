add_library(perflow_mem SHARED rings.c sampler.c ../../runtime/sources/heap/access_event.c
  ../../runtime/base/libc.c ../../runtime/base/objects.c ../../runtime/base/text.c)
target_include_directories(perflow_mem PRIVATE ..)
target_link_options(perflow_mem PRIVATE LINKER:--no-as-needed)
target_link_libraries(perflow_mem PRIVATE -l:libpthread.so.0) # which has threads before glibc 2.34

file(STRINGS ../../plugin/perflow/version.py version_line REGEX "^VERSION")
string(REGEX MATCH "[0-9][^\"]*" version "${version_line}")
configure_file(perflow.pc.in perflow.pc @ONLY)

install(TARGETS perflow_mem LIBRARY DESTINATION perflow/lib)
install(FILES ../../runtime/include/perflow.h DESTINATION perflow/include)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/perflow.pc DESTINATION perflow/lib/pkgconfig)
