#include "tools/run/program.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string_view>

#include "common/base/fd.h"
#include "tools/run/elf_file.h"
#include "tools/run/text.h"

namespace stele::run {
namespace {

using Words = std::vector<std::string>;

// The kernel reads no more of a `#!` line.
constexpr size_t kHeadBytes = 256;
// Enough for any real chain of interpreters; it ends a script that names itself.
constexpr size_t kMaxFiles = 12;
// What execvp searches when PATH is unset.
constexpr const char* kDefaultPath = "/bin:/usr/bin";

[[noreturn]] void reject_for_errno(const char* what) {
  const std::string cause = std::strerror(errno);
  throw std::runtime_error(what + (": " + cause));
}

bool is_regular(const std::string& file) {
  struct stat status {};
  return stat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

std::string search(const std::string& name, const std::string& path) {
  if (name.find('/') != std::string::npos) return name;
  for (size_t start = 0; start <= path.size();) {
    const size_t end = std::min(path.find(':', start), path.size());
    std::string file = (end == start ? "." : path.substr(start, end - start)) + "/" + name;
    if (is_regular(file) && access(file.c_str(), X_OK) == 0) return file;
    start = end + 1;
  }
  throw std::runtime_error("is not found in PATH");
}

Fd open_program(const std::string& file) {
  if (access(file.c_str(), X_OK) != 0) reject_for_errno("cannot be run");
  if (!is_regular(file)) throw std::runtime_error("is not a regular file");
  Fd fd(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) reject_for_errno("cannot be read, so it cannot be checked");
  return fd;
}

std::string head_of(int fd) {
  std::string head(kHeadBytes, '\0');
  const ssize_t bytes = pread(fd, head.data(), head.size(), 0);
  if (bytes < 0) reject_for_errno("cannot be read, so it cannot be checked");
  head.resize(bytes);
  return head;
}

// Its arguments are split as `env -S` would split them; no other interpreter's are looked at.
Words interpreter_of(std::string_view head) {
  const std::string_view line = head.substr(0, head.find('\n')).substr(2);
  Words words = split(line, " \t");
  if (words.empty()) throw std::runtime_error("names no interpreter after its #!");
  if (line.ends_with('\r')) throw std::runtime_error("ends its #! line with a carriage return");
  // The kernel does not search PATH.
  if (words.front().find('/') == std::string::npos) words.front().insert(0, "./");
  return words;
}

// What env(1) will run, given its whole command line; empty if nothing. It may change `path`.
Words command_after_env(const Words& words, std::string& path) {
  for (auto word = words.begin() + 1; word != words.end(); ++word) {
    const bool unsets_next = (*word == "-u" || *word == "--unset") && word + 1 != words.end();
    if (*word == "-" || *word == "-i" || *word == "--ignore-environment" ||
        *word == "-uLD_PRELOAD" || *word == "--unset=LD_PRELOAD" ||
        (unsets_next && word[1] == "LD_PRELOAD") || word->starts_with("LD_PRELOAD=")) {
      throw std::runtime_error("is told to drop or replace LD_PRELOAD");
    }
    if (word->starts_with("PATH=")) {
      path = word->substr(std::strlen("PATH="));
    } else if (unsets_next) {
      ++word;
    } else if (word->starts_with('-')) {
      if (*word == "--" || *word == "-S" || word->starts_with("-u") ||
          word->starts_with("--unset=")) {
        continue;
      }
      throw std::runtime_error("is given " + *word + ", which --check cannot follow");
    } else if (word->find('=') == std::string::npos) {
      return {word, words.end()};
    }
  }
  return {};
}

// The loader ignores LD_PRELOAD's paths in a program that gains privilege as it starts.
const char* privilege_gained(int fd) {
  struct stat file {};
  struct statvfs mount {};
  if (fstat(fd, &file) != 0 || fstatvfs(fd, &mount) != 0) reject_for_errno("cannot be checked");
  if ((mount.f_flag & ST_NOSUID) != 0) return nullptr;
  if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1) {
    if ((file.st_mode & S_ISUID) != 0 && file.st_uid != getuid()) return "is setuid";
    if ((file.st_mode & S_ISGID) != 0 && file.st_gid != getgid()) return "is setgid";
  }
  const bool capable = getuid() != 0 && fgetxattr(fd, "security.capability", nullptr, 0) > 0;
  return capable ? "has file capabilities" : nullptr;
}

Words obstacles_in(int fd) {
  const ElfFile elf = read_elf(fd);
  if (!elf.native) return {"is built for another architecture than the library"};
  Words obstacles;
  if (elf.go) obstacles.emplace_back("is a Go program, which makes its system calls without libc");
  if (elf.loader.empty()) {
    obstacles.emplace_back("is linked statically, so it loads no library");
  } else if (elf.loader.find("ld-musl") != std::string::npos) {
    obstacles.emplace_back("is linked with musl, and the library is built for glibc");
  }
  if (const char* privilege = privilege_gained(fd)) {
    obstacles.push_back(std::string(privilege) + ", so the loader ignores LD_PRELOAD");
  }
  return obstacles;
}

void follow(Words command, Program& program) {
  const char* inherited = std::getenv("PATH");
  std::string path = inherited != nullptr ? inherited : kDefaultPath;
  while (!command.empty()) {
    std::string& file = program.files.emplace_back(command.front());
    if (program.files.size() > kMaxFiles) throw std::runtime_error("has too many interpreters");
    file = search(file, path);
    const Fd fd = open_program(file);
    const std::string head = head_of(fd.get());
    if (head.starts_with("#!")) {
      Words interpreter = interpreter_of(head);
      command.front() = file;
      command.insert(command.begin(), interpreter.begin(), interpreter.end());
    } else if (!head.starts_with(ELFMAG)) {
      throw std::runtime_error("is neither an ELF program nor a script that starts with #!");
    } else if (file.ends_with("/env")) {
      // Even an env that cannot load the library passes LD_PRELOAD on.
      command = command_after_env(command, path);
    } else {
      program.obstacles = obstacles_in(fd.get());
      return;
    }
  }
}

}  // namespace

Program examine_program(std::vector<std::string> command) {
  Program program;
  try {
    follow(std::move(command), program);
  } catch (const std::runtime_error& error) {
    program.obstacles = {error.what()};
  }
  return program;
}

}  // namespace stele::run
