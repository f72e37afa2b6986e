foreach(folder base bypass resp net commands acl protocol cluster connection settings)
  add_subdirectory(${folder})
endforeach()
