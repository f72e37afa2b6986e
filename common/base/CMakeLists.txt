stele_library(stele_base fmt::fmt PkgConfig::xxhash)
target_link_libraries(stele_base PRIVATE spdlog::spdlog)
target_compile_definitions(stele_base PUBLIC STELE_VERSION="${PROJECT_VERSION}")

# A sanitizer must see every allocation itself.
if(NOT STELE_SANITIZE)
  pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
  target_link_libraries(stele_base PRIVATE PkgConfig::jemalloc)
  target_compile_definitions(stele_base PRIVATE STELE_JEMALLOC)
  # Only jemalloc refers to its options, which would not bring them out of the archive.
  target_link_options(stele_base INTERFACE LINKER:--undefined=malloc_conf)
endif()
