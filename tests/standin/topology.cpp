#include "topology.h"

#include <cstdio>
#include <fstream>
#include <sstream>
#include <unistd.h>

#include "gpu.h"

namespace standin {
namespace {

constexpr unsigned kXgmiType = 11, kXgmiWeight = 15;

std::map<std::string, uint64_t> properties_in(const std::string &folder) {
  std::map<std::string, uint64_t> properties;
  std::ifstream file(folder + "/properties");
  for (std::string key; file >> key;)
    file >> properties[key];
  return properties;
}

std::string numbered(const std::string &folder, int number) { return folder + "/" + std::to_string(number); }

bool exists(const std::string &path) { return access(path.c_str(), F_OK) == 0; }

std::map<int, Link> links_in(const std::string &node_folder) {
  std::map<int, Link> links;
  for (const std::string &folder : {node_folder + "/io_links", node_folder + "/p2p_links"})
    for (int number = 0; exists(numbered(folder, number)); number++) {
      auto link = properties_in(numbered(folder, number));
      links[static_cast<int>(link["node_to"])] = {link["type"] == kXgmiType, static_cast<unsigned>(link["weight"])};
    }
  return links;
}

std::vector<Device> from_driver(const std::string &nodes) {
  std::vector<Device> found;
  for (int node = 0; exists(numbered(nodes, node)); node++) {
    auto properties = properties_in(numbered(nodes, node));
    if (properties["simd_count"] == 0)
      continue;
    const uint64_t location = properties["location_id"], version = properties["gfx_target_version"];
    char address[64], arch[64];
    snprintf(address, sizeof address, "%04lx:%02lx:%02lx.%lx", properties["domain"], location >> 8,
             location >> 3 & 0x1f, location & 7);
    snprintf(arch, sizeof arch, "gfx%lu%lx%lx", version / 10000, version / 100 % 100, version % 100);
    found.push_back({node, address, arch, static_cast<int>(properties["simd_count"] / properties["simd_per_cu"]),
                     static_cast<int>(properties["num_xcc"]), properties["hive_id"] != 0,
                     links_in(numbered(nodes, node))});
  }
  return found;
}

std::vector<Device> visible(const std::vector<Device> &all) {
  const char *list = getenv("ROCR_VISIBLE_DEVICES");
  if (list == nullptr)
    return all;
  std::vector<Device> chosen;
  std::istringstream indices(list);
  for (std::string index; std::getline(indices, index, ',');)
    chosen.push_back(all.at(std::stoi(index)));
  return chosen;
}

std::vector<Device> small_hive() {
  std::vector<Device> hive;
  for (int device = 0; device < gpu_count(); device++) {
    hive.push_back({device, pci_address(device), setting("STANDIN_ARCH", "gfx942"), kCus, kXccs, true, {}});
    for (int peer = 0; peer < gpu_count(); peer++)
      if (peer != device)
        hive.back().links[peer] = {true, kXgmiWeight};
  }
  return hive;
}

} // namespace

const std::vector<Device> &devices() {
  static const std::string nodes = setting("STANDIN_KFD", "");
  static const std::vector<Device> offered = nodes.empty() ? small_hive() : visible(from_driver(nodes));
  return offered;
}

} // namespace standin
