stele_library(stele_lease PkgConfig::xxhash fmt::fmt)
