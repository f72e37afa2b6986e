#include "tools/run/elf_file.h"

#include <elf.h>
#include <link.h>
#include <unistd.h>

#include <climits>
#include <cstdint>
#include <stdexcept>
#include <string_view>
#include <vector>

// The linker's name for this program's own ELF header.
extern "C" const ElfW(Ehdr) __ehdr_start;

namespace stele::run {
namespace {

using Header = ElfW(Ehdr);
using Segment = ElfW(Phdr);
using Section = ElfW(Shdr);

[[noreturn]] void reject_damaged(const std::string& part) {
  throw std::runtime_error("is a truncated or damaged ELF file: cannot read its " + part);
}

bool read_at(int fd, uint64_t offset, void* into, size_t bytes) {
  return pread(fd, into, bytes, static_cast<off_t>(offset)) == static_cast<ssize_t>(bytes);
}

// The 16-bit count bounds what a damaged file can make this allocate.
template <typename Entry>
std::vector<Entry> read_table(int fd, uint64_t offset, uint16_t count, uint16_t entry_bytes,
                              const char* part) {
  if (count == 0) return {};
  std::vector<Entry> table(count);
  if (entry_bytes != sizeof(Entry) || !read_at(fd, offset, table.data(), count * sizeof(Entry))) {
    reject_damaged(part);
  }
  return table;
}

bool is_native(const Header& header) {
  return header.e_ident[EI_CLASS] == __ehdr_start.e_ident[EI_CLASS] &&
         header.e_ident[EI_DATA] == __ehdr_start.e_ident[EI_DATA] &&
         header.e_machine == __ehdr_start.e_machine;
}

std::string loader_of(int fd, const Header& header) {
  if (header.e_phnum == 0) reject_damaged("program headers");
  for (const Segment& segment : read_table<Segment>(fd, header.e_phoff, header.e_phnum,
                                                    header.e_phentsize, "program headers")) {
    if (segment.p_type != PT_INTERP) continue;
    if (segment.p_filesz < 2 || segment.p_filesz > PATH_MAX) reject_damaged("loader's name");
    std::vector<char> name(segment.p_filesz);
    if (!read_at(fd, segment.p_offset, name.data(), name.size()) || name.front() == '\0' ||
        name.back() != '\0') {
      reject_damaged("loader's name");
    }
    return name.data();
  }
  return "";
}

// Go's linker leaves these sections even in a stripped program.
bool has_go_section(int fd, const Header& header) {
  const std::vector<Section> sections = read_table<Section>(fd, header.e_shoff, header.e_shnum,
                                                            header.e_shentsize, "section headers");
  if (header.e_shstrndx >= sections.size()) return false;
  const uint64_t names = sections[header.e_shstrndx].sh_offset;
  for (const Section& section : sections) {
    for (const std::string_view wanted : {".go.buildinfo", ".note.go.buildid", ".gopclntab"}) {
      std::string name(wanted.size(), '\0');
      if (read_at(fd, names + section.sh_name, name.data(), name.size()) && name == wanted) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

ElfFile read_elf(int fd) {
  Header header{};
  if (!read_at(fd, 0, &header, sizeof header)) reject_damaged("header");
  if (!is_native(header)) return {};
  if (header.e_type != ET_EXEC && header.e_type != ET_DYN) {
    throw std::runtime_error("is an ELF file, but not a program");
  }
  return {.native = true, .loader = loader_of(fd, header), .go = has_go_section(fd, header)};
}

}  // namespace stele::run
