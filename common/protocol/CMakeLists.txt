stele_library(stele_protocol stele_resp)

include(CheckCXXSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::xxhash)
check_cxx_symbol_exists(XXH3_64bits_dispatch xxh_x86dispatch.h STELE_XXH_DISPATCH)
if(STELE_XXH_DISPATCH)
  target_compile_definitions(stele_protocol PRIVATE STELE_XXH_DISPATCH)
endif()

pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
target_link_libraries(stele_protocol PRIVATE PkgConfig::isal)
