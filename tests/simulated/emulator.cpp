#include "tests/simulated/emulator.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <vector>

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>

#include "tests/simulated/counts.hpp"
#include "tests/simulated/memory.hpp"
#include "tests/simulated/settings.hpp"

namespace lockstep::simulated {
namespace {

namespace context = boost::context;

constexpr unsigned warp_threads = 32;
constexpr unsigned most_threads = 1024;
/// How many blocks of a grid run, where the device only counts.
constexpr std::int64_t sampled_blocks = 61;

/// What a launch has read and written of one array.
struct ArrayTraffic {
  const void* array;
  std::int64_t size;
  std::array<std::int64_t, 2> bytes{};
};

std::vector<ArrayTraffic> traffic;

struct Barrier {
  unsigned waiting = 0;
  unsigned round = 0;
};

class BlockRun;
BlockRun* running_block = nullptr;

/// The threads of one block.
class BlockRun {
 public:
  BlockRun(unsigned threads, const std::function<void()>& kernel) : kernel_(kernel), threads_(threads) {}

  void run() {
    running_block = this;
    std::ranges::fill(has_ended_, false);
    const unsigned warps = threads_ / warp_threads;
    for (left_ = threads_; left_ > 0;) {
      bool has_moved = false;
      for (unsigned warp = 0; warp < warps; ++warp) {
        while (take_turns(in_order(warp, warps))) has_moved = true;
      }
      if (!has_moved) throw std::runtime_error("has a barrier that not all threads reach");
    }
  }

  void wait_for_block() { wait(block_, threads_); }

  std::uint64_t exchange(std::uint64_t bits, unsigned distance) {
    Barrier& warp = warps_[threadIdx.x / warp_threads];
    // A thread may begin the next exchange while others still read this one.
    auto& side = exchanged_[warp.round % 2];
    side[threadIdx.x] = bits;
    wait(warp, warp_threads);
    return side[threadIdx.x ^ distance];
  }

  template <typename Index>
  Index in_order(Index index, Index count) const {
    return is_reversed_ ? count - 1 - index : index;
  }

 private:
  /// Returns whether any thread of the warp got further.
  bool take_turns(unsigned warp) {
    has_moved_ = false;
    for (unsigned lane = 0; lane < warp_threads; ++lane) {
      threadIdx.x = warp * warp_threads + in_order(lane, warp_threads);
      if (has_ended_[threadIdx.x]) continue;
      context::fiber& fiber = fibers_[threadIdx.x];
      fiber = (fiber ? std::move(fiber) : start()).resume();
      if (!error_.empty()) throw std::runtime_error(error_);
    }
    return has_moved_;
  }

  context::fiber start() {
    static context::pooled_fixedsize_stack stacks(64 << 10);
    return {std::allocator_arg, stacks, [this](context::fiber&& from) {
              scheduler_ = std::move(from);
              try {
                kernel_();
              } catch (const std::runtime_error& error) {
                error_ = error.what();
              }
              has_moved_ = true;
              has_ended_[threadIdx.x] = true;
              --left_;
              return std::move(scheduler_);
            }};
  }

  void wait(Barrier& barrier, unsigned count) {
    const unsigned round = barrier.round;
    has_moved_ = true;
    if (++barrier.waiting == count) barrier = {0, round + 1};
    // Also the last to arrive yields, so that the threads go on in their order.
    do {
      scheduler_ = std::move(scheduler_).resume();
    } while (barrier.round == round);
    has_moved_ = true;
  }

  const std::function<void()>& kernel_;
  unsigned threads_;
  bool is_reversed_ = settings().reversed;
  unsigned left_ = 0;
  bool has_moved_ = false;
  std::string error_;
  Barrier block_;
  std::array<Barrier, most_threads / warp_threads> warps_{};
  std::array<std::array<std::uint64_t, most_threads>, 2> exchanged_{};
  std::array<bool, most_threads> has_ended_{};
  context::fiber scheduler_;
  std::vector<context::fiber> fibers_ = std::vector<context::fiber>(threads_);
};

}  // namespace

void* locate(const void* array, std::int64_t array_bytes, std::int64_t offset, std::int64_t bytes,
             bool writes) {
  if (offset < 0 || offset + bytes > array_bytes) {
    throw std::runtime_error(c10::str(writes ? "writes " : "reads ", bytes, " bytes at ", offset,
                                      " of an array of ", array_bytes));
  }
  char* const host = static_cast<char*>(host_address(array));
  if (host == nullptr) throw std::runtime_error("follows an address of the host");
  if ((reinterpret_cast<std::uintptr_t>(host + offset) & (bytes - 1)) != 0)
    throw std::runtime_error(c10::str("has a misaligned access of ", bytes, " bytes"));
  auto found = std::ranges::find(traffic, array, &ArrayTraffic::array);
  if (found == traffic.end()) found = traffic.insert(found, {array, array_bytes});
  found->bytes[writes ? 1 : 0] += bytes;
  return host + offset;
}

void emulate(const char* name, std::int64_t blocks, int threads, const std::function<void()>& thread) {
  blockDim.x = threads;
  TORCH_CHECK(blocks > 0 && blocks < std::int64_t{1} << 31 && threads > 0 && blockDim.x <= most_threads &&
                  blockDim.x % warp_threads == 0,
              "the kernel ", name, " cannot have ", blocks, " blocks of ", threads, " threads");
  traffic.clear();
  const std::int64_t count = settings().only_counts ? std::min(blocks, sampled_blocks) : blocks;
  try {
    BlockRun block(threads, thread);
    for (std::int64_t index = 0; index < count; ++index) {
      blockIdx.x = static_cast<unsigned>(block.in_order(index, count) * blocks / count);
      block.run();
    }
  } catch (const std::runtime_error& error) {
    TORCH_CHECK(false, "the kernel ", name, " ", error.what(), ", in block ", blockIdx.x);
  }
  // What is read again, as a bias is, comes from the cache. LibTorch's ops are counted likewise.
  std::int64_t moved = 0;
  for (const ArrayTraffic& array : traffic) {
    for (const std::int64_t bytes : array.bytes) moved += std::min(bytes * blocks / count, array.size);
  }
  count_op(std::string("lockstep::") + name, moved);
}

}  // namespace lockstep::simulated

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the name is CUDA's
void __syncthreads() {
  using namespace lockstep::simulated;
  if (settings().fault != Fault::no_barriers) running_block->wait_for_block();
}

std::uint64_t exchange_in_warp(std::uint64_t bits, int distance) {
  return lockstep::simulated::running_block->exchange(bits, distance);
}
