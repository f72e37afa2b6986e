# The benchmark's own tools. They share no code with the product, and are not installed.
add_executable(stele-load tools/load.cc tools/stream.cc tools/workload.cc tools/socket.cc)
add_executable(stele-responder tools/responder.cc tools/socket.cc)
stele_export_headers(stele-load)
stele_export_headers(stele-responder)
