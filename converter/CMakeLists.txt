find_package(fmt REQUIRED)
find_path(NNPLAY_PROTOZERO_INCLUDE protozero/pbf_reader.hpp REQUIRED)

nnplay_sources(sources .)
add_library(nnplay_converter STATIC ${sources})
target_include_directories(nnplay_converter SYSTEM PRIVATE ${NNPLAY_PROTOZERO_INCLUDE})
target_link_libraries(nnplay_converter
                      PUBLIC nnplay
                      PRIVATE fmt::fmt $<BUILD_INTERFACE:nnplay_schema>)
target_compile_features(nnplay_converter PUBLIC cxx_std_20)
# A file must come out the same on every host.
target_compile_options(nnplay_converter PRIVATE -ffp-contract=off)
set_target_properties(nnplay_converter PROPERTIES EXPORT_NAME converter)
add_library(nnplay::converter ALIAS nnplay_converter)
