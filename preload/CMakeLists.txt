# It is loaded into other people's programs, so it brings nothing with it: no C++ runtime, no
# sanitizer, and no symbol but the calls that it intercepts.
file(GLOB sources CONFIGURE_DEPENDS *.cc ${PROJECT_SOURCE_DIR}/common/bypass/*.cc)
add_library(stele-preload SHARED ${sources})
stele_export_headers(stele-preload)
target_include_directories(stele-preload PRIVATE
                           $<TARGET_PROPERTY:stele_bypass,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(stele-preload PRIVATE -fno-exceptions -fno-rtti -fno-sanitize=all
                       -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS -ftls-model=initial-exec)
# The table of descriptors is initialized at compile time, in more steps than clang allows unasked.
target_compile_options(stele-preload PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fconstexpr-steps=16777216>)
target_link_options(stele-preload PRIVATE -nodefaultlibs -fno-sanitize=all LINKER:--no-undefined
                    LINKER:-z,now)
target_link_libraries(stele-preload PRIVATE c gcc)
set_target_properties(stele-preload PROPERTIES
                      CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                      UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stele)
install(TARGETS stele-preload DESTINATION lib/stele COMPONENT programs)
