#pragma once

// LibTorch's ProcessGroupGloo.hpp includes five of Gloo's headers, which its packages do not ship, although
// libtorch_cpu has all the code. These are the names that the header needs in order to compile. Lockstep
// never creates or calls any of them, and only gloo_group.cpp sees them. Where LibTorch has the real
// headers, the build uses those.

#include <chrono>
#include <string>
#include <vector>

namespace gloo {

class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
};

namespace transport {
class Device;
class UnboundBuffer {};
}  // namespace transport

namespace rendezvous {
class Store {
 public:
  virtual ~Store();
  virtual void set(const std::string& key, const std::vector<char>& value) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;
  virtual void wait(const std::vector<std::string>& keys) = 0;
  virtual void wait(const std::vector<std::string>& keys, const std::chrono::milliseconds& timeout) = 0;
};
}  // namespace rendezvous

}  // namespace gloo
