foreach(folder base bypass resp net commands acl protocol connection settings)
  add_subdirectory(${folder})
endforeach()
