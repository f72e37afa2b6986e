# Language level, warnings and output folders, and the one way to declare a library.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# Aggregates are filled with designated initialisers that leave the other members at their defaults.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(STELE_WERROR)
  add_compile_options(-Werror)
endif()

if(STELE_SANITIZE)
  add_compile_options(-fsanitize=${STELE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # clang 14 cannot compile a coroutine with this one of UndefinedBehaviorSanitizer's checks.
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
  # Together these save about two fifths of the time to compile. AddressSanitizer finds most of what
  # the first two would, and its checks are the same as calls as they are inline.
  add_compile_options(-fno-sanitize=object-size,vptr
                      "$<$<CXX_COMPILER_ID:Clang>:SHELL:-mllvm -asan-instrumentation-with-call-threshold=0>")
  add_link_options(-fsanitize=${STELE_SANITIZE})
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()

if(STELE_LTO)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION LANGUAGES CXX)
endif()

# stele_precompiled(NAME [HEADERS ...] [LIBRARIES ...]): the standard headers and these, for targets
# with the same compiler flags to reuse. That hides a missing include, so the programs have them
# only with STELE_PRECOMPILE, which the test preset leaves off.
function(stele_precompiled name)
  cmake_parse_arguments(PARSE_ARGV 1 with "" "" "HEADERS;LIBRARIES")
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_precompile_headers(${name} PRIVATE <algorithm> <array> <bitset> <chrono> <deque>
                            <filesystem> <functional> <list> <map> <memory> <optional> <set>
                            <span> <string> <unordered_map> <vector> ${with_HEADERS})
  target_link_libraries(${name} PRIVATE ${with_LIBRARIES})
endfunction()

function(stele_use_precompiled target name)
  target_precompile_headers(${target} REUSE_FROM ${name})
endfunction()

if(STELE_PRECOMPILE)
  stele_precompiled(stele_standard_headers)
endif()

# stele_export_headers(TARGET): lets the target, and those that link it, include this folder's
# headers by their paths from the root. The root itself is on no include path of the programs, so a
# folder cannot include one that it does not link.
function(stele_export_headers target)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(root ${PROJECT_BINARY_DIR}/include/${target})
  get_filename_component(parent ${root}/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${root})
endfunction()

# stele_library(NAME [dependency...]): every source in this folder except main.cc.
function(stele_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
  stele_export_headers(${name})
  if(STELE_PRECOMPILE)
    stele_use_precompiled(${name} stele_standard_headers)
  endif()
endfunction()
