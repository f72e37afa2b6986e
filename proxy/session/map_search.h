// Looks for a later map while any shard is not served, at that shard's other members and at the
// seeds. Otherwise it holds no connection, since the primaries push each change.
//
// Only the seeds say which cluster is meant: a member's address may have passed to a stranger. So a
// map that is no successor is taken only from a seed, once nobody has stood by the present one for
// a while. That is how a cluster that was restored, or created afresh, is found.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "proxy/session/cluster_map.h"
#include "proxy/session/scout.h"

namespace stele::proxy {

class MapSearch final : Scout::Owner {
 public:
  class Owner {
   public:
    virtual bool is_served(size_t shard) const = 0;
    virtual void adopt(const protocol::Topology& topology) = 0;
    // `at_start`: it was so from the first contact, so the settings are at fault.
    virtual void on_mixed_servers(const std::string& how, bool at_start) = 0;

   protected:
    ~Owner() = default;
  };

  // `seed` has led to the cluster. With `checks_seeds` every seed is asked once, even if all is
  // well. What is passed by reference must outlive it.
  MapSearch(net::Loop& loop, const Config& config, const ClusterMap& map, ServerConfig seed,
            bool checks_seeds, Owner& owner);

  // How members are reached.
  const ServerConfig& seed() const { return seed_; }
  // Call it whenever a shard may have ceased to be served.
  void begin();

 private:
  struct Source {
    std::unique_ptr<Scout> scout;
    int64_t since_ns;
  };

  void on_map(const Scout& scout, const protocol::Topology& topology) override;
  void on_no_cluster(const Scout& scout) override;

  void tick();
  std::map<std::string, ServerConfig> servers_to_ask() const;
  bool is_seed(const Scout& scout) const;
  void report(const Scout& seed, std::string_view what_it_is);

  net::Loop& loop_;
  const Config& config_;
  const ClusterMap& map_;
  ServerConfig seed_;
  Owner& owner_;
  std::unique_ptr<net::Timer> timer_;
  bool running_ = false;
  int64_t confirmed_ns_ = 0;  // when the present map was last known to be somebody's
  // These go by address.
  std::set<std::string> unchecked_seeds_;
  std::map<std::string, Source> sources_;
};

}  // namespace stele::proxy
