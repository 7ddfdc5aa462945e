# Runs while a wheel is installed. Whoever uses the wheel need not have the libraries that built it.

# What the manylinux standard lets a wheel expect of the system, and what is installed already.
set(NNPLAY_NOT_BUNDLED
    "^(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|atomic|z|nnplay))\\.so")

# Copies the shared libraries that `program` needs into `folder` of the installed tree.
function(nnplay_bundle program folder)
  set(folder $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/${folder})
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} RESOLVED_DEPENDENCIES_VAR libraries
       PRE_EXCLUDE_REGEXES ${NNPLAY_NOT_BUNDLED})
  file(MAKE_DIRECTORY ${folder})
  foreach(library ${libraries})
    cmake_path(GET library FILENAME name)
    file(COPY_FILE ${library} ${folder}/${name})
    nnplay_bundle_licence(${name} ${folder})
  endforeach()
endfunction()

# Only Debian and its kin can say where a library's terms are. Its version may differ from theirs.
function(nnplay_bundle_licence name folder)
  string(REGEX REPLACE "\\.so.*" ".so.*" any_version ${name})
  execute_process(COMMAND dpkg-query --search */${any_version} OUTPUT_VARIABLE owners ERROR_QUIET)
  string(REGEX MATCH "^[^:,]+" package "${owners}")
  if(package AND EXISTS /usr/share/doc/${package}/copyright)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${folder}/${name}.copyright)
  else()
    message(NOTICE "The wheel holds ${name}. Add its licence before you pass the wheel on.")
  endif()
endfunction()
