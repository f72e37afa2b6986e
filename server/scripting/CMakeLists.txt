stele_library(stele_server_scripting stele_connection)

pkg_check_modules(scripting REQUIRED IMPORTED_TARGET lua5.1 lua5.1-bitop lua5.1-cjson libmd)
target_link_libraries(stele_server_scripting PRIVATE PkgConfig::scripting)

find_path(MSGPUCK_INCLUDE_DIR msgpuck.h REQUIRED)
target_include_directories(stele_server_scripting SYSTEM PRIVATE ${MSGPUCK_INCLUDE_DIR})
