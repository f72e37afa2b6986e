foreach(folder records store types codec scripting config access engine commands export persistence
        replication log cluster)
  add_subdirectory(${folder})
endforeach()
stele_library(stele_server stele_server_replication stele_server_cluster)

add_executable(stele-server main.cc)
target_link_libraries(stele-server PRIVATE stele_server)
