stele_library(stele_doctor stele_fabric_stream stele_protocol stele_rdma stele_settings)

add_executable(stele-doctor main.cc)
target_link_libraries(stele-doctor PRIVATE stele_doctor)
