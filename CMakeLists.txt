cmake_minimum_required(VERSION 3.22)
project(stele VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A Redis-compatible cache whose GETs cost the server no CPU")

option(STELE_TESTS "Build the tests" OFF)
option(STELE_FUZZ "Build the fuzzers too; needs clang" OFF)
option(STELE_WERROR "Treat warnings as errors" OFF)
option(STELE_LTO "Optimise across libraries, where the compiler can" OFF)
option(STELE_PRECOMPILE "Parse the standard library's headers once for the programs too" OFF)
option(STELE_LINT_UNITS "Give clang-tidy a few large units; for the lint preset" OFF)
set(STELE_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize= takes them")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)

enable_testing()
foreach(folder common rdma rdma/stream server proxy preload tools/cluster tools/doctor tools/run
        bench tests)
  add_subdirectory(${folder})
endforeach()

if(STELE_LINT_UNITS)
  include(cmake/Lint.cmake)
endif()
include(cmake/Package.cmake)
