stele_library(stele_server stele_rdma stele_settings)

pkg_check_modules(scripting REQUIRED IMPORTED_TARGET lua5.1 lua5.1-bitop lua5.1-cjson libmd)
target_link_libraries(stele_server PRIVATE PkgConfig::scripting)

add_executable(stele-server main.cc)
target_link_libraries(stele-server PRIVATE stele_server)
