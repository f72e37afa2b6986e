# Tests may include anything.
include_directories(${PROJECT_SOURCE_DIR})

add_subdirectory(fake_efa)
add_subdirectory(socket_calls)

if(STELE_TESTS)
  find_package(GTest REQUIRED)
  foreach(folder unit sim fuzz)
    add_subdirectory(${folder})
  endforeach()
endif()
