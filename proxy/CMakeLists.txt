foreach(folder config bypass session reader forward tunnel access frontend)
  add_subdirectory(${folder})
endforeach()
stele_library(stele_proxy stele_proxy_frontend)

add_executable(stele-proxy main.cc)
target_link_libraries(stele-proxy PRIVATE stele_proxy)
