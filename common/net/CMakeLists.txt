stele_library(stele_net stele_resp Threads::Threads)
target_link_libraries(stele_net PRIVATE Boost::boost PkgConfig::openssl)
