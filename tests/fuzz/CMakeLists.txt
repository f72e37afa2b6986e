if(NOT STELE_FUZZ)
  return()
endif()

# A copy of the parsers, so that only the fuzzers pay for coverage counters.
set(common ${PROJECT_SOURCE_DIR}/common)
file(GLOB parsers CONFIGURE_DEPENDS ${common}/resp/*.cc)
add_library(stele_fuzzed STATIC ${parsers} ${common}/base/block.cc ${common}/base/hash.cc
            ${common}/connection/client_state.cc ${common}/protocol/capabilities.cc
            ${common}/protocol/messages.cc ${common}/protocol/packed_hash.cc
            ${common}/protocol/slots.cc ${common}/protocol/topology.cc)
target_compile_options(stele_fuzzed PUBLIC -fsanitize=fuzzer-no-link)
target_link_libraries(stele_fuzzed PUBLIC fmt::fmt PkgConfig::xxhash)

file(GLOB codec CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/server/codec/*.cc)
add_library(stele_fuzzed_codec STATIC ${codec})
target_compile_options(stele_fuzzed_codec PUBLIC -fsanitize=fuzzer-no-link)
target_link_libraries(stele_fuzzed_codec PUBLIC stele_server_types PkgConfig::codec)

foreach(name reply request session snapshot value)
  add_executable(fuzz_${name} ${name}.cc)
  target_link_libraries(fuzz_${name} PRIVATE -fsanitize=fuzzer
                        $<IF:$<IN_LIST:${name},snapshot$<SEMICOLON>value>,stele_fuzzed_codec,stele_fuzzed>)
  set_target_properties(fuzz_${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME fuzz_${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run $<TARGET_FILE:fuzz_${name}>
           ${CMAKE_CURRENT_SOURCE_DIR}/${name}.seeds)
  set_tests_properties(fuzz_${name} PROPERTIES LABELS fuzz)
endforeach()
