# The benchmark's own tools. They share no code with the product, and are not installed.
add_executable(stele-load tools/load.cc tools/stream.cc tools/workload.cc tools/socket.cc)
add_executable(stele-responder tools/responder.cc tools/socket.cc)
stele_export_headers(stele-load)
stele_export_headers(stele-responder)

pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
add_executable(stele-hiredis drivers/hiredis.cc)
target_link_libraries(stele-hiredis PRIVATE PkgConfig::hiredis)
