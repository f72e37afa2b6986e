add_library(stele_checker STATIC checker/checker.cc checker/history.cc)
target_link_libraries(stele_checker PUBLIC fmt::fmt)

add_executable(stele-check-history checker/main.cc)
target_link_libraries(stele-check-history PRIVATE stele_checker)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(stele-sim ${sources})
target_link_libraries(stele-sim PRIVATE stele_checker stele_proxy stele_server)
# log::write(), whose lines trace.cc gives the simulated time and host.
target_link_options(stele-sim PRIVATE
                    LINKER:--wrap=_ZN5stele3log5writeENS0_5LevelESt17basic_string_viewIcSt11char_traitsIcEE)

set_target_properties(stele-check-history stele-sim PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

if(STELE_SANITIZE OR NOT CMAKE_BUILD_TYPE STREQUAL Release)
  add_test(NAME sim_seeds COMMAND stele-sim seeds 200)
  add_test(NAME sim_cluster_seeds COMMAND stele-sim cluster seeds 50)
else()
  add_test(NAME sim_seeds COMMAND stele-sim seeds 2000)
  add_test(NAME sim_cluster_seeds COMMAND stele-sim cluster seeds 500)
  # Code with a rule dropped may misuse memory, so this is not for sanitizers.
  add_test(NAME sim_mutants COMMAND stele-sim mutants)
  add_test(NAME sim_cluster_mutants COMMAND stele-sim cluster mutants)
endif()
