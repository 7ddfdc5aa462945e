# Run with -P. Fails if one of OBJECTS, which are compiled for the kernel set SET, has a mangled name
# that other code might define too. It reads the names as text, so any format of object will do.

string(LENGTH ${SET} length)
set(of_the_set "${length}${SET}|xsimd_for_${SET}")
set(of_one_file "^_ZZ?N?(6nnplay)?L|_GLOBAL__N_")
set(only_called "^_ZN6nnplay12cpu_featuresEv$")

foreach(object ${OBJECTS})
  # Machine code spells a short name by chance now and then.
  file(STRINGS ${object} texts LENGTH_MINIMUM 10 REGEX "_Z")
  string(REGEX MATCHALL "_Z[A-Za-z0-9_]+" names "${texts}")
  list(FILTER names EXCLUDE REGEX "${of_the_set}|${of_one_file}|${only_called}")
  list(REMOVE_DUPLICATES names)
  if(names)
    list(JOIN names "\n  " names)
    message(FATAL_ERROR "${object} has functions that were not inlined. The linker might use them on "
                        "a CPU without ${SET}. Compile without flags that hinder inlining, or "
                        "configure with -DNNPLAY_SEAL_KERNELS=ON.\n  ${names}")
  endif()
endforeach()
