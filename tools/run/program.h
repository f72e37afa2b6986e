// Follows a command, as exec would, to the program that will run, and judges that program.
#pragma once

#include <string>
#include <vector>

namespace stele::run {

struct Program {
  // The files on the way: the command's own, then each interpreter. The last is the one judged.
  std::vector<std::string> files;
  // Why the library cannot work in it, or why that cannot be told. Each can follow the file's name.
  std::vector<std::string> obstacles;
};

// `command` is not empty. It follows PATH, `#!` lines and env(1), and runs nothing.
Program examine_program(std::vector<std::string> command);

}  // namespace stele::run
