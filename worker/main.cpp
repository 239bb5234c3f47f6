#include <cstdio>
#include <cstdlib>

#include "lockstep/worker.hpp"

int main(int argc, char** argv) {
#ifndef __SANITIZE_ADDRESS__  // which looks for leaks at the very end
  // This skips the destructors of the libraries' globals, where LibTorch takes long to unregister its ops.
  ::on_exit(
      [](int status, void* /*unused*/) {
        std::fflush(nullptr);
        std::_Exit(status);
      },
      nullptr);
#endif
  lockstep::run_worker(argc, argv);
}
