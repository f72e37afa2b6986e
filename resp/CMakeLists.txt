stele_library(stele_resp fmt::fmt)
