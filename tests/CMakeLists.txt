add_subdirectory(fake_efa)

if(STELE_TESTS)
  find_package(GTest REQUIRED)
  foreach(folder unit sim fuzz)
    add_subdirectory(${folder})
  endforeach()
endif()
