// The text of an INFO reply, as sections of fields that can be added up over servers.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stele::proxy {

class InfoText {
 public:
  // Counts and sizes are summed. For any other field the first server's value stands.
  void absorb(std::string_view text);

  // These change a field only if it is there, since the client chose the sections.
  void set(std::string_view name, uint64_t value) { set(name, std::to_string(value)); }
  void set(std::string_view name, std::string value);
  void add(std::string_view name, int64_t amount);
  void add_calls(std::string_view command, int64_t calls, uint64_t rejected, uint64_t failed);
  void add_errors(std::string_view code, uint64_t count);
  void drop(std::string_view name);
  void drop_section(std::string_view title);

  std::string render() const;

 private:
  struct Field {
    std::string name;
    std::string value;
  };
  struct Section {
    std::string title;
    std::vector<Field> fields;
  };

  Section* find_section(std::string_view title);
  Field* find_field(std::string_view name);
  static void absorb_field(Section& section, std::string_view name, std::string_view value);

  std::vector<Section> sections_;
};

}  // namespace stele::proxy
