#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "common/line_socket.hpp"

// The keys and values by which a job's ranks find each other. PyTorch's TCPStore would take any caller.
namespace lockstep {

/// Rank 0's end, on a thread of its own.
class StoreServer {
 public:
  StoreServer(Descriptor listening, const Secret& secret);
  StoreServer(const StoreServer&) = delete;
  StoreServer& operator=(const StoreServer&) = delete;
  ~StoreServer();

  /// Closes the port. Those who have connected stay.
  void stop_listening();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Every rank's end, rank 0's too. Any thread may call it. Where the server has gone, or the launcher has
/// given up on a rank, a call throws LostPeer.
class StoreClient {
 public:
  /// Throws as LineSocket does.
  StoreClient(const std::string& address, int port, const Secret& secret);

  void set(const std::string& key, const std::string& value);
  std::optional<std::string> find(const std::string& key);
  /// Adds to a number, which starts at 0, and returns the sum.
  std::int64_t add(const std::string& key, std::int64_t amount);
  /// Sets the key if it has the `expected` value, which is empty for none. Returns what it has then.
  std::optional<std::string> exchange(const std::string& key, const std::string& expected,
                                      const std::string& value);
  /// Returns whether it was there.
  bool erase(const std::string& key);
  std::int64_t count();

  /// Whether rank 0's process answers within two seconds.
  bool is_served();

 private:
  std::optional<std::string> ask(std::vector<std::string> words);

  std::timed_mutex asking_;
  LineSocket socket_;
  int unanswered_ = 0;
};

}  // namespace lockstep
