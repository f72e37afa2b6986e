stele_library(stele_rdma fmt::fmt ${CMAKE_DL_LIBS})
