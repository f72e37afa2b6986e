stele_library(stele_acl stele_commands)

pkg_check_modules(md REQUIRED IMPORTED_TARGET libmd)
target_link_libraries(stele_acl PRIVATE PkgConfig::md)
