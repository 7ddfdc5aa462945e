find_program(NNPLAY_FLATC flatc REQUIRED)
find_path(NNPLAY_FLATBUFFERS_INCLUDE flatbuffers/flatbuffers.h REQUIRED)

file(GLOB schemas CONFIGURE_DEPENDS *.fbs)
set(generated_root ${PROJECT_BINARY_DIR}/generated)
set(headers)
foreach(schema ${schemas})
  get_filename_component(name ${schema} NAME_WE)
  list(APPEND headers ${generated_root}/schema/${name}_generated.h)
endforeach()

add_custom_command(
  OUTPUT ${headers}
  COMMAND ${NNPLAY_FLATC} --cpp --scoped-enums --gen-object-api --reflect-names
          -o ${generated_root}/schema ${schemas}
  DEPENDS ${schemas}
  COMMENT "Generating the schema's headers")
add_custom_target(nnplay_schema_headers DEPENDS ${headers})

add_library(nnplay_schema INTERFACE)
add_dependencies(nnplay_schema nnplay_schema_headers)
target_include_directories(nnplay_schema SYSTEM INTERFACE
                           ${generated_root} ${NNPLAY_FLATBUFFERS_INCLUDE})
