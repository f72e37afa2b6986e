stele_library(stele_cluster stele_protocol stele_settings)
target_link_libraries(stele_cluster PRIVATE Boost::boost nlohmann_json::nlohmann_json
                                            PkgConfig::openssl)
