# The fake EFA device needs rdma-core's headers and none of its libraries.
pkg_check_modules(verbs_headers REQUIRED libibverbs libefa)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(stele-fake-efa SHARED ${sources})
target_include_directories(stele-fake-efa SYSTEM PRIVATE ${verbs_headers_INCLUDE_DIRS})
target_link_libraries(stele-fake-efa PRIVATE Threads::Threads)
# Shells and other uninstrumented programs inherit LD_PRELOAD, so no sanitizer may be linked in.
target_compile_options(stele-fake-efa PRIVATE -fno-sanitize=all)
target_link_options(stele-fake-efa PRIVATE -fno-sanitize=all LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(stele-fake-efa PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

if(STELE_TESTS)
  find_package(GTest REQUIRED)
  add_executable(fake_efa_test test/nic.cc test/device_test.cc test/write_test.cc)
  target_link_libraries(fake_efa_test PRIVATE stele-fake-efa GTest::gtest_main)
  set_target_properties(fake_efa_test PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME fake_efa COMMAND fake_efa_test)
endif()
