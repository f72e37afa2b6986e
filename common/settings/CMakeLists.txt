find_package(CLI11 REQUIRED)
stele_library(stele_settings stele_connection)
target_link_libraries(stele_settings PRIVATE CLI11::CLI11)
