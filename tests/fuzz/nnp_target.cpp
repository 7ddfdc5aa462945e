// A .nnp file, through load, bind and run.
#include "tests/fuzz/play.h"
#include "tests/fuzz/target.h"

bool nnplay::fuzz::try_file(std::span<const std::byte> file) { return play(file, Author::Anyone); }
