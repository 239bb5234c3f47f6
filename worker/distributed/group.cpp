#include "worker/distributed/group.hpp"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>

#include "worker/distributed/gloo_group.hpp"

namespace lockstep {
namespace {

class SingleRank final : public Group {
 public:
  SingleRank() : Group(0, 1) {}
  Wait start_sum(const at::Tensor& /*tensor*/) override {
    return [] {};
  }
  void broadcast(const at::Tensor& /*tensor*/) override {}
};

std::int64_t broadcast_count(Group& group, std::int64_t count) {
  group.broadcast(at::from_blob(&count, {1}, at::kLong));
  return count;
}

std::string broadcast_text(Group& group, std::string text) {
  text.resize(broadcast_count(group, std::ssize(text)));
  if (!text.empty()) group.broadcast(at::from_blob(text.data(), {std::ssize(text)}, at::kByte));
  return text;
}

}  // namespace

void Group::broadcast_files(FileSet& files) {
  std::vector<std::pair<std::string, std::string>> entries(files.begin(), files.end());
  entries.resize(broadcast_count(*this, std::ssize(entries)));
  files.clear();
  for (auto& [name, content] : entries) {
    name = broadcast_text(*this, std::move(name));
    files[name] = broadcast_text(*this, std::move(content));
  }
}

bool Group::any(bool yes) {
  const at::Tensor votes = at::zeros({1}).fill_(yes ? 1 : 0);
  sum(votes);
  return votes.is_nonzero();
}

std::unique_ptr<Group> join_group(const RankEnvironment& place) {
  return place.world_size == 1 ? std::make_unique<SingleRank>() : join_gloo_group(place);
}

}  // namespace lockstep
