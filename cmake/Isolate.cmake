# Keeps a kernel set's code from the rest of the program.
#
# Each object has its own copy of the inline functions that it calls, and the linker keeps any one
# of them. If that one was compiled for AVX-512, an older CPU would fault in unrelated code.

if(CMAKE_LINKER AND CMAKE_OBJCOPY AND NOT EMSCRIPTEN
   AND (CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF" OR (MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")))
  set(can_seal ON)
else()
  set(can_seal OFF)
endif()
option(NNPLAY_SEAL_KERNELS "Keep kernel sets apart with ld -r and objcopy" ${can_seal})

# With GNU's tools or their like, the set becomes one object, in which only its tables are global.
function(nnplay_seal objects name)
  set(table nnp_kernels_${name})
  set(sealed ${CMAKE_CURRENT_BINARY_DIR}/${name}${CMAKE_CXX_OUTPUT_EXTENSION})
  if(WIN32)
    # The first link leaves an undefined twin of each symbol that it merged, which the final one
    # would bind to anybody's copy; a second resolves them. New flags make a COMDAT section ordinary.
    set(link_again COMMAND ${CMAKE_LINKER} -r -o ${sealed}.again ${sealed}
                   COMMAND ${CMAKE_COMMAND} -E rename ${sealed}.again ${sealed})
    set(unshare --set-section-flags=.text$*=alloc,load,readonly,code
                --set-section-flags=.[prx]data$*=alloc,load,readonly,data
                --set-section-flags=.data$*=alloc,load,data)
  else()
    set(link_again)
    set(unshare --remove-section=.group)
  endif()
  add_custom_command(
    OUTPUT ${sealed}
    COMMAND ${CMAKE_LINKER} -r -o ${sealed}
            "$<FILTER:$<TARGET_OBJECTS:${objects}>,EXCLUDE,cmake_pch>"
    ${link_again}
    COMMAND ${CMAKE_OBJCOPY} ${unshare} --keep-global-symbol=${table}
            --keep-global-symbol=${table}_dot ${sealed}
    DEPENDS ${objects} $<TARGET_OBJECTS:${objects}>
    COMMAND_EXPAND_LISTS VERBATIM
    COMMENT "Sealing ${table}")
  add_library(${objects}_sealed STATIC ${sealed})
  set_target_properties(${objects}_sealed PROPERTIES LINKER_LANGUAGE CXX)
  target_sources(nnplay_kernels INTERFACE ${sealed})
  add_dependencies(nnplay_kernels ${objects}_sealed)
endfunction()

# Without them, every function that the set emits must bear the set's name, so that no other object
# has one like it. The set's own are in its namespace, xsimd's namespace is renamed, and the few
# that it takes from the standard library are inlined. The build fails if one was not.
function(nnplay_keep_apart_by_name objects name)
  target_compile_definitions(${objects} PRIVATE xsimd=xsimd_for_${name})
  set(script ${PROJECT_SOURCE_DIR}/cmake/CheckNames.cmake)
  add_custom_command(
    OUTPUT ${name}.checked
    COMMAND ${CMAKE_COMMAND} -DSET=${name} "-DOBJECTS=$<TARGET_OBJECTS:${objects}>" -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch ${name}.checked
    DEPENDS ${objects} $<TARGET_OBJECTS:${objects}> ${script}
    VERBATIM
    COMMENT "Checking the names in nnp_kernels_${name}")
  add_custom_target(${objects}_checked DEPENDS ${name}.checked)
  target_sources(nnplay_kernels INTERFACE $<TARGET_OBJECTS:${objects}>)
  add_dependencies(nnplay_kernels ${objects}_checked)
endfunction()
