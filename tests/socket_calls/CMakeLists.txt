file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(stele-socket-calls ${sources})
target_link_libraries(stele-socket-calls PRIVATE Threads::Threads)
# A sanitizer or _FORTIFY_SOURCE would replace the very calls that are under test.
target_compile_options(stele-socket-calls PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(stele-socket-calls PRIVATE -fno-sanitize=all)
set_target_properties(stele-socket-calls PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
