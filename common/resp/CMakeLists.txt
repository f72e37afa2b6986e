stele_library(stele_resp stele_base)
