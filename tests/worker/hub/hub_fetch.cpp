// Usage: hub_fetch NAME REVISION [FILE ...]
// Prints the commit, then a line for each file: its local path, or "absent".

#include <iostream>

#include "common/errors.hpp"
#include "worker/hub/repository.hpp"

int main(int argc, char** argv) {
  try {
    if (argc < 3) throw lockstep::InputError("usage: hub_fetch NAME REVISION [FILE ...]");
    const auto repository = lockstep::open_repository(argv[1], argv[2]);
    std::cout << repository->commit() << '\n';
    for (int i = 3; i < argc; ++i)
      std::cout << repository->fetch(argv[i]).value_or("absent").string() << '\n';
    return lockstep::exit_done;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return lockstep::exit_failure;
  }
}
