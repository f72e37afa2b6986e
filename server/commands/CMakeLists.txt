stele_library(stele_server_commands stele_server_engine stele_server_codec)

file(GLOB families CONFIGURE_DEPENDS */*.cc)
target_sources(stele_server_commands PRIVATE ${families})
