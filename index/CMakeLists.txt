stele_library(stele_index PkgConfig::xxhash)
