# Run with -P. Writes OUTPUT, which has a C++ initialiser {path, text} for each of FILES.
set(text)
foreach(path ${FILES})
  file(READ ${path} content)
  string(APPEND text "{\"${path}\", R\"embedded(${content})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${text}")
