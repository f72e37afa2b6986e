stele_library(stele_server_codec stele_server_types)

pkg_check_modules(codec REQUIRED IMPORTED_TARGET GLOBAL libisal liblzf)
target_link_libraries(stele_server_codec PRIVATE PkgConfig::codec)
