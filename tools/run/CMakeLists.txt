# stele-run is copied into other images, so it is static. Of stele_base it takes only headers.
stele_library(stele_run)
target_include_directories(stele_run
                           PUBLIC $<TARGET_PROPERTY:stele_base,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(stele_run PUBLIC STELE_VERSION="${PROJECT_VERSION}")

add_executable(stele-run main.cc)
target_link_libraries(stele-run PRIVATE stele_run)
target_link_options(stele-run PRIVATE LINKER:--gc-sections)
if(NOT STELE_SANITIZE)
  target_link_options(stele-run PRIVATE -static)
endif()
