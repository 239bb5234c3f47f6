#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "common/rank_environment.hpp"
#include "common/rank_store.hpp"

namespace lockstep {

struct Rendezvous {
  std::shared_ptr<StoreClient> client;
  c10::intrusive_ptr<c10d::Store> store;  ///< the same, for c10d; on rank 0 it keeps the server
  std::string address;                    ///< where this rank's peers can reach it
  Secret key;                             ///< which rank 0 has drawn for this rendezvous
};

/// Waits until all ranks have proved the secret to rank 0's store, which then stops listening.
Rendezvous meet(const RankEnvironment& place);

}  // namespace lockstep
