foreach(folder base bypass resp net commands acl protocol connection settings cluster)
  add_subdirectory(${folder})
endforeach()
