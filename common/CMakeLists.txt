foreach(folder base resp net commands protocol connection settings)
  add_subdirectory(${folder})
endforeach()
