stele_library(stele_proxy stele_door stele_index stele_lease stele_net stele_rdma stele_settings)

add_executable(stele-proxy main.cc)
target_link_libraries(stele-proxy PRIVATE stele_proxy)
