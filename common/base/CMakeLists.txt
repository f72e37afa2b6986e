stele_library(stele_base fmt::fmt PkgConfig::xxhash)
target_link_libraries(stele_base PRIVATE spdlog::spdlog)
target_compile_definitions(stele_base PUBLIC STELE_VERSION="${PROJECT_VERSION}")
