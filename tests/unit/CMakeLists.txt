# Optimising test code takes far longer than running it.
if(STELE_SANITIZE)
  add_compile_options(-O0)
else()
  add_compile_options(-Og)
endif()
stele_precompiled(stele_test_headers HEADERS <gtest/gtest.h> LIBRARIES GTest::gtest)

# One test program for each folder here, linked with the library of the same name.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} LIST_DIRECTORIES true *)
list(REMOVE_ITEM folders CMakeLists.txt)
foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE stele_${folder} GTest::gtest_main)
  stele_use_precompiled(${folder}_test stele_test_headers)
  set_target_properties(${folder}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME ${folder} COMMAND ${folder}_test)
endforeach()

# The proxy is tested against the real server.
target_link_libraries(proxy_test PRIVATE stele_server)
target_link_libraries(cluster_test PRIVATE stele_cluster_tool)
