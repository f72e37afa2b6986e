stele_library(stele_process fmt::fmt)
target_link_libraries(stele_process PRIVATE spdlog::spdlog)
target_compile_definitions(stele_process PUBLIC STELE_VERSION="${PROJECT_VERSION}")
