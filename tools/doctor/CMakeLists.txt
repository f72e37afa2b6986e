pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
stele_library(stele_doctor stele_protocol stele_rdma stele_settings PkgConfig::hiredis)

add_executable(stele-doctor main.cc)
target_link_libraries(stele-doctor PRIVATE stele_doctor)
