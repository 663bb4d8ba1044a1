// The devices that the HIP stand-in offers. If STANDIN_KFD names a copy of the driver's folder `topology/nodes`, they
// are its readable GPUs, narrowed by ROCR_VISIBLE_DEVICES. Otherwise they are STANDIN_GPUS small ones in one hive.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace standin {

struct Link {
  bool is_xgmi;
  unsigned weight;
};

struct Device {
  int node;
  std::string address, arch;
  int cus, xccs;
  bool is_in_hive;
  // By the node at the other end.
  std::map<int, Link> links;
};

const std::vector<Device> &devices();

} // namespace standin
