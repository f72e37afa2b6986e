stele_library(stele_cluster_tool stele_cluster)
target_link_libraries(stele_cluster_tool PRIVATE nlohmann_json::nlohmann_json)

add_executable(stele-cluster main.cc)
target_link_libraries(stele-cluster PRIVATE stele_cluster_tool)
