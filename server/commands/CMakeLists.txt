stele_library(stele_server_commands stele_server_engine stele_server_types)

file(GLOB collections CONFIGURE_DEPENDS collections/*.cc)
target_sources(stele_server_commands PRIVATE ${collections})
