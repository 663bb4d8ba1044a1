// A stand-in for libibverbs, whose NICs copy between the processes of one host. It checks keys, bounds, states and
// queue depths as a NIC would, and lists its calls in STANDIN_LOG.
//
// STANDIN_NICS names the NICs. STANDIN_NIC_FAULT is `corrupt`, `skip`, `refuse`, `hang`, `no-dmabuf` or `down`.
#include <infiniband/verbs.h>

#include <arpa/inet.h>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <deque>
#include <fstream>
#include <sstream>
#include <string>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>
#include <utility>
#include <vector>

#undef ibv_query_port

using std::to_string;

namespace {

constexpr uint32_t kLongestRequest = 1 << 15;
constexpr int kMostReads = 4;
// As in sysfs: even entries are RoCE v1, and odd ones v2.
const char *const kGids[] = {"fe80::1",          "fe80::1",     "::ffff:192.0.2.1",
                             "::ffff:192.0.2.1", "2001:db8::1", "2001:db8::1"};

std::string setting(const char *name) {
  const char *value = getenv(name);
  return value != nullptr ? value : "";
}

bool has_fault(const char *fault) { return setting("STANDIN_NIC_FAULT") == fault; }

void log(const std::string &line) { std::ofstream(setting("STANDIN_LOG"), std::ios::app) << line + "\n"; }

struct Pair : ibv_qp {
  uint32_t depth = 0, under_way = 0, unsignaled = 0;
  // A queue pair's number is its process's, which is all that a peer needs.
  pid_t peer = 0;
};

struct Done {
  ibv_wc completion;
  Pair *pair;
  uint32_t requests;
};

struct Queue : ibv_cq {
  std::deque<Done> done;
};

// A key is a place in this table. Every process maps it at one address, so a peer can read it too.
ibv_mr *regions() {
  static auto *const table =
      static_cast<ibv_mr *>(mmap(reinterpret_cast<void *>(uintptr_t{1} << 36), size_t{1} << 20, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
  return table;
}

bool covers(pid_t process, uint32_t key, uint64_t address, size_t bytes) {
  ibv_mr region{};
  const iovec here{&region, sizeof region}, there{regions() + key, sizeof region};
  const bool is_read = process_vm_readv(process, &here, 1, &there, 1, 0) > 0;
  const auto start = reinterpret_cast<uint64_t>(region.addr);
  return is_read && address >= start && address + bytes <= start + region.length;
}

ibv_wc_status carry_out(const Pair &pair, const ibv_send_wr &request) {
  const ibv_sge &segment = request.sg_list[0];
  if (segment.length > kLongestRequest || !covers(getpid(), segment.lkey, segment.addr, segment.length))
    return IBV_WC_LOC_PROT_ERR;
  if (has_fault("refuse") || !covers(pair.peer, request.wr.rdma.rkey, request.wr.rdma.remote_addr, segment.length))
    return IBV_WC_REM_ACCESS_ERR;
  const bool writes = request.opcode == IBV_WR_RDMA_WRITE;
  log(std::string(writes ? "write " : "read ") + to_string(segment.length) + " on " + pair.context->device->name);
  const size_t bytes = has_fault("skip") ? 0 : segment.length - (has_fault("corrupt") ? 4 : 0);
  const iovec here{reinterpret_cast<void *>(segment.addr), bytes};
  const iovec there{reinterpret_cast<void *>(request.wr.rdma.remote_addr), bytes};
  return (writes ? process_vm_writev : process_vm_readv)(pair.peer, &here, 1, &there, 1, 0) >= 0 ? IBV_WC_SUCCESS
                                                                                                 : IBV_WC_RETRY_EXC_ERR;
}

int post(ibv_qp *qp, ibv_send_wr *request, ibv_send_wr **refused) {
  auto *pair = static_cast<Pair *>(qp);
  for (*refused = request; request != nullptr; *refused = request = request->next) {
    if (pair->state != IBV_QPS_RTS || request->num_sge != 1)
      return EINVAL;
    if (++pair->under_way > pair->depth)
      return ENOMEM;
    ibv_wc completion{};
    completion.wr_id = request->wr_id;
    completion.status = carry_out(*pair, *request);
    pair->unsignaled++;
    if ((request->send_flags & IBV_SEND_SIGNALED) != 0 || completion.status != IBV_WC_SUCCESS)
      static_cast<Queue *>(pair->send_cq)->done.push_back({completion, pair, std::exchange(pair->unsignaled, 0)});
  }
  return 0;
}

int poll(ibv_cq *cq, int room, ibv_wc *completions) {
  std::deque<Done> &done = static_cast<Queue *>(cq)->done;
  if (static_cast<int>(done.size()) > cq->cqe)
    return -1;
  int count = 0;
  for (; count < room && !done.empty() && !has_fault("hang"); done.pop_front()) {
    completions[count++] = done.front().completion;
    done.front().pair->under_way -= done.front().requests;
  }
  if (count > 0)
    log("poll for " + to_string(room));
  return count;
}

ibv_mr *add_region(uint64_t address, size_t bytes, unsigned access, const std::string &call) {
  static uint32_t last_key = 0;
  log(call + ((access & IBV_ACCESS_RELAXED_ORDERING) != 0 ? " relaxed" : " strict"));
  last_key++;
  regions()[last_key] = {nullptr, nullptr, reinterpret_cast<void *>(address), bytes, 0, last_key, last_key};
  return regions() + last_key;
}

} // namespace

ibv_device **ibv_get_device_list(int *count) {
  static std::vector<ibv_device *> devices;
  std::istringstream names(devices.empty() ? setting("STANDIN_NICS") : "");
  for (std::string name; names >> name;)
    snprintf(devices.emplace_back(new ibv_device)->name, IBV_SYSFS_NAME_MAX, "%s", name.c_str());
  *count = static_cast<int>(devices.size());
  // Finding no device is no error: the list then holds only its terminator.
  static ibv_device *none = nullptr;
  return devices.empty() ? &none : devices.data();
}

void ibv_free_device_list(ibv_device **) {}

const char *ibv_get_device_name(ibv_device *device) { return device->name; }

ibv_context *ibv_open_device(ibv_device *device) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  auto *context = new ibv_context{};
  context->device = device;
  context->ops.post_send = post;
  context->ops.poll_cq = poll;
  return context;
}

int ibv_query_device(ibv_context *, ibv_device_attr *facts) {
  *facts = {};
  facts->max_qp_rd_atom = facts->max_qp_init_rd_atom = kMostReads;
  return 0;
}

int ibv_query_port(ibv_context *, uint8_t port, _compat_ibv_port_attr *old_facts) {
  auto *facts = reinterpret_cast<ibv_port_attr *>(old_facts);
  facts->state = has_fault("down") ? IBV_PORT_DOWN : IBV_PORT_ACTIVE;
  facts->active_mtu = IBV_MTU_4096;
  facts->gid_tbl_len = 16;
  facts->max_msg_sz = kLongestRequest;
  // The second port is InfiniBand.
  facts->link_layer = port == 1 ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
  facts->lid = port == 1 ? 0 : 7;
  return port <= 2 ? 0 : EINVAL;
}

int ibv_query_gid(ibv_context *, uint8_t, int index, ibv_gid *gid) {
  return inet_pton(AF_INET6, index < static_cast<int>(std::size(kGids)) ? kGids[index] : "::", gid) - 1;
}

ibv_pd *ibv_alloc_pd(ibv_context *context) { return new ibv_pd{context, 0}; }

ibv_mr *ibv_reg_mr_iova2(ibv_pd *, void *address, size_t bytes, uint64_t iova, unsigned access) {
  return iova == reinterpret_cast<uint64_t>(address) ? add_region(iova, bytes, access, "ibv_reg_mr") : nullptr;
}

// The GPU stand-ins' dmabuf is a file that holds the address where it starts.
ibv_mr *ibv_reg_dmabuf_mr(ibv_pd *, uint64_t offset, size_t bytes, uint64_t iova, int file, int access) {
  uint64_t start = 0;
  if (has_fault("no-dmabuf") || pread(file, &start, sizeof start, 0) < 0 || start + offset != iova)
    return errno = EOPNOTSUPP, nullptr;
  return add_region(iova, bytes, access, "ibv_reg_dmabuf_mr");
}

int ibv_dereg_mr(ibv_mr *region) { return *region = {}, log("ibv_dereg_mr"), 0; }

ibv_cq *ibv_create_cq(ibv_context *, int entries, void *, ibv_comp_channel *, int) {
  auto *queue = new Queue{};
  queue->cqe = entries;
  return queue;
}

int ibv_destroy_cq(ibv_cq *queue) { return delete static_cast<Queue *>(queue), 0; }

ibv_qp *ibv_create_qp(ibv_pd *domain, ibv_qp_init_attr *request) {
  if (request->qp_type != IBV_QPT_RC)
    return errno = EINVAL, nullptr;
  auto *pair = new Pair;
  pair->state = IBV_QPS_RESET;
  pair->context = domain->context;
  pair->send_cq = request->send_cq;
  pair->qp_num = getpid();
  pair->depth = request->cap.max_send_wr;
  return pair;
}

int ibv_modify_qp(ibv_qp *pair, ibv_qp_attr *settings, int fields) {
  if (settings->qp_state != pair->state + 1 || settings->max_rd_atomic > kMostReads)
    return EINVAL;
  pair->state = settings->qp_state;
  if ((fields & IBV_QP_AV) != 0) {
    const ibv_ah_attr &path = settings->ah_attr;
    static_cast<Pair *>(pair)->peer = static_cast<pid_t>(settings->dest_qp_num);
    log("connect port " + to_string(path.port_num) + " level " + to_string(path.sl) +
        (path.is_global != 0 ? " gid " + to_string(path.grh.sgid_index) + " class " + to_string(path.grh.traffic_class)
                             : " lid " + to_string(path.dlid)));
  }
  return 0;
}

int ibv_destroy_qp(ibv_qp *pair) { return delete static_cast<Pair *>(pair), log("ibv_destroy_qp"), 0; }

const char *ibv_wc_status_str(ibv_wc_status status) {
  return status == IBV_WC_REM_ACCESS_ERR ? "remote access error" : "refused";
}
