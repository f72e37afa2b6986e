// Reads from a program's ELF headers what decides whether the library can work in it.
#pragma once

#include <string>

namespace stele::run {

struct ElfFile {
  // Whether it has this program's architecture. If not, the other members are unset.
  bool native = false;
  // The dynamic loader that it asks for; empty if it is linked statically.
  std::string loader;
  bool go = false;
};

// `fd` is a file that starts with ELF's magic number. Throws std::runtime_error, with words that
// can follow the file's name, if it is damaged or is no program.
ElfFile read_elf(int fd);

}  // namespace stele::run
