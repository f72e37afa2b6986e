#include "server/config/data_settings.h"

#include <fmt/core.h>

#include <filesystem>

#include "common/resp/text.h"

namespace stele::server {
namespace {

// While snapshots are on, these two read as what is in force, which is how backup tools find the
// file.
settings::Value folder_value(SnapshotConfig& config) {
  const auto set = [&field = config.folder](std::string_view given) {
    field = given.empty()
                ? ""
                : (std::filesystem::absolute(given) / "").lexically_normal().parent_path().string();
  };
  return {"FOLDER", set, [&config] {
            return config.enabled() ? snapshot_path(config).parent_path().string() : "";
          }};
}

settings::Value file_name_value(SnapshotConfig& config) {
  const auto set = [&field = config.file_name](std::string_view given) {
    if (given.find('/') != std::string_view::npos) {
      throw settings::Error("dbfilename can't be a path, just a filename",
                            "the folder goes in dir");
    }
    field = given;
  };
  return {"NAME", set,
          [&config] { return config.enabled() ? snapshot_path(config).filename().string() : ""; }};
}

// As in Redis, lines add up, and an empty one takes back those before it.
settings::Value save_points_value(std::vector<SavePoint>& field) {
  const auto set = [&field](std::string_view given) {
    const std::vector<std::string_view> words = settings::split_list(given);
    std::vector<SavePoint> points = words.empty() ? std::vector<SavePoint>() : field;
    for (size_t i = 0; i < words.size(); i += 2) {
      const int64_t seconds = resp::parse_integer(words[i]).value_or(0);
      const int64_t changes =
          i + 1 < words.size() ? resp::parse_integer(words[i + 1]).value_or(-1) : -1;
      if (seconds < 1 || changes < 0) {
        throw settings::Error("Invalid save parameters",
                              "give pairs of seconds and changes, such as 3600 1 60 1000");
      }
      points.push_back({seconds, static_cast<uint64_t>(changes)});
    }
    field = points;
  };
  const auto get = [&field] {
    std::string text;
    for (const SavePoint& point : field) {
      text += fmt::format("{}{} {}", text.empty() ? "" : " ", point.seconds, point.changes);
    }
    return text;
  };
  return {.form = "POINTS", .set = set, .get = get, .several_words = true, .clear = [&field] {
            field.clear();
          }};
}

settings::Value primary_value(std::optional<net::Address>& field) {
  const auto set = [&field](std::string_view given) {
    const std::vector<std::string_view> words = settings::split_list(given);
    if (words.empty() || settings::lower_case(given) == "no one") return field.reset();
    if (words.size() != 2)
      throw settings::Error("expected a host and a port, with a space between");
    field = {std::string(words[0]),
             static_cast<uint16_t>(settings::parse_in_range(words[1], 1, UINT16_MAX))};
  };
  const auto get = [&field] { return field ? fmt::format("{} {}", field->host, field->port) : ""; };
  return {.form = "HOST PORT", .set = set, .get = get, .several_words = true};
}

settings::Table once_ignored(settings::Table table) {
  for (settings::Setting& setting : table) setting.once_ignored = true;
  return table;
}

}  // namespace

std::filesystem::path snapshot_path(const SnapshotConfig& config) {
  const std::string name = config.file_name.empty() ? "dump.rdb" : config.file_name;
  return std::filesystem::absolute(std::filesystem::path(config.folder) / name);
}

// A client that could name the file could write anywhere that the server can.
settings::Table snapshot_settings(SnapshotConfig& config) {
  return once_ignored({
      {"dir", folder_value(config), settings::kAtStart, "The folder for snapshots"},
      {"dbfilename", file_name_value(config), settings::kAtStart,
       "The snapshot's name; by default dump.rdb"},
      {"save", save_points_value(config.save_points), settings::kLive,
       "Save after SECONDS and CHANGES, and on stopping"},
      {"rdbcompression", settings::yes_or_no(config.compression), settings::kLive,
       "Compress the strings in snapshots"},
  });
}

settings::Table replication_settings(ReplicationConfig& config) {
  const auto keep_password = [&config](std::string_view given) { config.password = given; };
  settings::Table table = once_ignored({
      {"masteruser", settings::text(config.user, "NAME"), settings::kLive,
       "The user at the Redis that it follows", "primaryuser"},
      {"masterauth", settings::password(keep_password), settings::kLive, "The password there",
       "primaryauth"},
      {"repl-timeout", settings::count(config.timeout_seconds, 1, INT32_MAX), settings::kLive,
       "Seconds of silence that end a sync"},
  });
  table.insert(table.begin(), {"replicaof", primary_value(config.primary), settings::kAtStart,
                               "Follow this Redis or Valkey", "slaveof"});
  return table;
}

}  // namespace stele::server
