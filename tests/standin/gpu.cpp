#include "gpu.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <regex>
#include <thread>
#include <ucontext.h>
#include <unistd.h>

#include "calls.h"
#include "kernel_env.h"

namespace standin {

thread_local int current_device = 0;
bool shares_gpus = false;

std::string setting(const char *name, const char *fallback) {
  Dl_info library;
  std::string stored;
  if (dladdr(reinterpret_cast<void *>(&setting), &library) != 0 &&
      std::ifstream(std::filesystem::path(library.dli_fname).replace_filename(name)) >> stored)
    return stored;
  const char *value = getenv(name);
  return value != nullptr ? value : fallback;
}

const std::string &fault() {
  static const std::string stated = setting("STANDIN_FAULT", "");
  return stated;
}

int gpu_count() { return std::stoi(setting("STANDIN_GPUS", "2")); }

void log(const std::string &line) { std::ofstream(setting("STANDIN_LOG", "/dev/null"), std::ios::app) << line + "\n"; }

std::string pci_address(int device) { return "0000:" + std::to_string(device + 1) + "5:00.0"; }

namespace {

enum class Fate : uint8_t { Done, Corrupt, Skipped };

Fate next_fate(int device) {
  static std::atomic<int> transfers{0};
  const std::string fault = device == 0 ? standin::fault() : "";
  if (fault == "crash") {
    fputs("Memory access fault by GPU node-1\n", stderr);
    abort();
  }
  if (fault == "hang")
    pause();
  // After one warm-up and one sample: only a check between samples can see this one.
  if (fault == "skip" || (fault == "skip-one" && transfers++ == 2))
    return Fate::Skipped;
  return fault == "corrupt" ? Fate::Corrupt : Fate::Done;
}

} // namespace

void transfer(int device, const Copy &copy) {
  const Fate fate = next_fate(device);
  count_bytes(2 * copy.bytes);
  if (fate != Fate::Skipped)
    memcpy(copy.to, copy.from, copy.bytes);
  if (fate == Fate::Corrupt)
    static_cast<char *>(copy.to)[copy.bytes / 3] ^= 1;
}

std::string compile(const std::string &source, std::string *errors) {
  std::string text = "#define STANDIN_KERNELS\n#include \"" STANDIN_SOURCES "/kernel_env.h\"\n" + source;
  const std::regex kernel(R"((tb_\w+)\((\w+))");
  for (std::sregex_iterator found(source.begin(), source.end(), kernel), end; found != end; ++found)
    text += found->format(
        "extern \"C\" const size_t size_$1 = sizeof($2);\n"
        "extern \"C\" void run_$1(const ThreadEnv *own, const $2 *argument) { env = own; $1(*argument); }\n");
  text += source.find("__syncthreads()") != std::string::npos ? "extern \"C\" const int has_barriers = 1;\n" : "";
  std::string path = STANDIN_CACHE "/" + std::to_string(std::hash<std::string>()(text)) + ".so";
  const std::string draft = path + std::to_string(getpid());
  if (access(path.c_str(), R_OK) == 0)
    return path;
  std::ofstream(draft + ".cpp") << text;
  const std::string command =
      "g++ -std=c++17 -O1 -Wall -Wextra -Werror -Wno-unknown-pragmas -fno-strict-aliasing -shared -fPIC '" + draft +
      ".cpp' -o '" + draft + "' 2>'" + draft + ".log'";
  if (system(command.c_str()) == 0 && rename(draft.c_str(), path.c_str()) == 0)
    return path;
  std::getline(std::ifstream(draft + ".log"), *errors, '\0');
  return "";
}

struct Module {
  void *library;
  int device;
};

struct Function {
  void (*run)(const ThreadEnv *, const void *);
  size_t argument_bytes;
  int device;
  bool has_barriers, is_transfer, is_relay;
};

Module *load_module(const char *path) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  return library != nullptr ? new Module{library, current_device} : nullptr;
}

Function *find_function(Module *module, const std::string &name) {
  void *run = dlsym(module->library, ("run_" + name).c_str());
  if (run == nullptr || module->device != current_device)
    return nullptr;
  return new Function{reinterpret_cast<decltype(Function::run)>(run),
                      *static_cast<size_t *>(dlsym(module->library, ("size_" + name).c_str())),
                      module->device,
                      dlsym(module->library, "has_barriers") != nullptr,
                      name == "tb_transfer",
                      name == "tb_relay"};
}

namespace {

struct Launch {
  Function function;
  std::vector<char> argument;
  unsigned blocks, threads, shared_bytes;
  uint64_t ticks_per_second;
};

// One block, whose threads are fibers that take turns from barrier to barrier.
class BlockRun {
public:
  BlockRun(const Launch &launch, unsigned block, bool corrupts)
      : launch_(launch), shared_(launch.shared_bytes), corrupt_access_(corrupts ? 5 : 0) {
    env_ = {{0},   {block}, {launch.threads}, {launch.blocks}, block % kXccs, shared_.data(), shared_.size(), barrier,
            clock, reach};
  }

  ~BlockRun() { running = nullptr; }

  void run() {
    running = this;
    if (!launch_.function.has_barriers) {
      for (env_.thread.x = 0; env_.thread.x < launch_.threads; env_.thread.x++)
        enter();
      return;
    }
    static thread_local std::vector<char> stacks;
    stacks.resize(std::max(stacks.size(), launch_.threads * kStackBytes));
    fibers_.resize(launch_.threads);
    has_ended_.resize(launch_.threads);
    for (unsigned thread = 0; thread < launch_.threads; thread++) {
      getcontext(&fibers_[thread]);
      fibers_[thread].uc_stack = {&stacks[thread * kStackBytes], 0, kStackBytes};
      fibers_[thread].uc_link = &scheduler_;
      makecontext(&fibers_[thread], enter, 0);
    }
    while (ended_ < launch_.threads)
      for (env_.thread.x = 0; env_.thread.x < launch_.threads; env_.thread.x++)
        if (!has_ended_[env_.thread.x])
          swapcontext(&scheduler_, &fibers_[env_.thread.x]);
  }

private:
  static constexpr size_t kStackBytes = size_t{32} << 10;
  static thread_local BlockRun *running;

  static void enter() {
    running->launch_.function.run(&running->env_, running->launch_.argument.data());
    if (running->launch_.function.has_barriers)
      running->has_ended_[running->env_.thread.x] = true;
    running->ended_++;
  }

  static void barrier() { swapcontext(&running->fibers_[running->env_.thread.x], &running->scheduler_); }

  static uint64_t clock() {
    const auto now = read_clock().time_since_epoch();
    return std::chrono::nanoseconds(now).count() / (1000000000 / running->launch_.ticks_per_second);
  }

  static void *reach(uint64_t address, size_t bytes) {
    count_bytes(bytes);
    if (++running->accesses_ == running->corrupt_access_)
      return running->junk_;
    // Only a pingpong's flags are single bytes.
    if (bytes == 1 && running->loses_flags_) {
      log("a lost flag");
      return memset(running->junk_, 0, 1);
    }
    for (const Block &block : running->reached_)
      if (address >= block.start && address + bytes <= block.end)
        return reinterpret_cast<void *>(address);
    Block block{};
    if (!find_block(reinterpret_cast<void *>(address), bytes, &block) ||
        !can_reach(running->launch_.function.device, block)) {
      fprintf(stderr, "Memory access fault by GPU %d\n", running->launch_.function.device);
      abort();
    }
    running->reached_.push_back(block);
    return reinterpret_cast<void *>(address);
  }

  const Launch &launch_;
  const bool loses_flags_ = launch_.function.device == 0 && fault() == "unseen";
  std::vector<unsigned char> shared_;
  size_t corrupt_access_, accesses_ = 0;
  ThreadEnv env_{};
  ucontext_t scheduler_{};
  std::vector<ucontext_t> fibers_;
  std::vector<bool> has_ended_;
  unsigned ended_ = 0;
  std::vector<Block> reached_;
  alignas(16) char junk_[16] = {};
};

thread_local BlockRun *BlockRun::running;

void run_grid(const Launch &launch) {
  const Fate fate = launch.function.is_transfer ? next_fate(launch.function.device) : Fate::Done;
  std::vector<std::thread> blocks;
  for (unsigned block = 0; block < launch.blocks && fate != Fate::Skipped; block++) {
    const auto run = [&launch, block, fate] { BlockRun(launch, block, fate == Fate::Corrupt).run(); };
    // Blocks of one thread wait for each other, so they must really run at the same time.
    if (launch.threads == 1)
      blocks.emplace_back(run);
    else
      run();
  }
  for (std::thread &block : blocks)
    block.join();
}

} // namespace

bool launch(Function *function, Stream *stream, unsigned blocks, unsigned threads, unsigned shared_bytes,
            const void *argument, uint64_t ticks_per_second) {
  if (function->device != current_device || device_of(stream) != current_device || blocks == 0 || threads > 1024 ||
      shared_bytes > kSharedBytes)
    return false;
  const char *bytes = static_cast<const char *>(argument);
  const Launch launch{*function,       {bytes, bytes + function->argument_bytes}, blocks, threads, shared_bytes,
                      ticks_per_second};
  if (function->is_relay) {
    Copy copy{};
    memcpy(&copy, argument, sizeof copy);
    return relay(stream, copy, [launch] { run_grid(launch); });
  }
  (function->is_transfer ? enqueue_transfer : enqueue)(stream, [launch] { run_grid(launch); });
  return true;
}

} // namespace standin
