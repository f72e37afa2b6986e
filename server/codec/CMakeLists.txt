stele_library(stele_server_codec stele_server_types)

pkg_check_modules(codec REQUIRED IMPORTED_TARGET GLOBAL liblzf)
target_link_libraries(stele_server_codec PRIVATE PkgConfig::codec)
# In a unity build, g++ takes a coroutine's frame for a type in a header.
target_compile_options(stele_server_codec PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
