# Most of clang-tidy's time goes on library headers, which it reads again for each translation unit.
# So the lint preset gives it the libraries of each of these folders as one unit, in which
# file-local names must not clash.

# stele_targets_below(FOLDER RESULT)
function(stele_targets_below folder result)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    stele_targets_below(${child} more)
    list(APPEND targets ${more})
  endforeach()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

foreach(folder common proxy server tests/unit)
  string(MAKE_C_IDENTIFIER lint_${folder} unit)
  add_library(${unit} OBJECT)
  target_include_directories(${unit} PRIVATE ${PROJECT_SOURCE_DIR})
  stele_targets_below(${folder} targets)
  foreach(target ${targets})
    get_target_property(home ${target} SOURCE_DIR)
    get_target_property(sources ${target} SOURCES)
    list(TRANSFORM sources PREPEND ${home}/ REGEX "^[^/]")
    target_sources(${unit} PRIVATE ${sources})
    target_compile_definitions(${unit} PRIVATE $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endforeach()
endforeach()

# Imported targets cannot be seen from here.
target_include_directories(lint_server SYSTEM PRIVATE ${codec_INCLUDE_DIRS} ${scripting_INCLUDE_DIRS}
                           ${MSGPUCK_INCLUDE_DIR})

# These only compile other targets' sources again.
set_target_properties(stele_fuzzed stele_fuzzed_codec PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
