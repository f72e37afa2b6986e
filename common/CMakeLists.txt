foreach(folder base bypass resp net commands protocol connection settings)
  add_subdirectory(${folder})
endforeach()
