stele_library(stele_cluster stele_protocol stele_net)
target_link_libraries(stele_cluster PRIVATE Boost::boost nlohmann_json::nlohmann_json)
