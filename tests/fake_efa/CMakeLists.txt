# The fake EFA device needs rdma-core's headers and none of its libraries.
pkg_check_modules(verbs_headers REQUIRED libibverbs libefa)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "_test\\.cc$")
add_library(stele-fake-efa SHARED ${sources})
target_include_directories(stele-fake-efa SYSTEM PRIVATE ${verbs_headers_INCLUDE_DIRS})
target_link_libraries(stele-fake-efa PRIVATE Threads::Threads)
# Shells and other uninstrumented programs inherit LD_PRELOAD, so no sanitizer may be linked in.
target_compile_options(stele-fake-efa PRIVATE -fno-sanitize=all)
target_link_options(stele-fake-efa PRIVATE -fno-sanitize=all LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(stele-fake-efa PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
