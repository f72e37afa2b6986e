stele_library(stele_proxy stele_rdma stele_settings)

add_executable(stele-proxy main.cc)
target_link_libraries(stele-proxy PRIVATE stele_proxy)
