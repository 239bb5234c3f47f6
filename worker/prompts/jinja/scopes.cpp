#include "worker/prompts/jinja/scopes.hpp"

#include <iterator>
#include <set>
#include <span>

#include "worker/text/utf8.hpp"

namespace lockstep::jinja {
namespace {

/// The names that one block uses, without those of the blocks inside it.
class BlockNames {
 public:
  explicit BlockNames(const BlockNames* enclosing) : enclosing_(enclosing) {}

  /// `head` is a loop's target or a macro's parameters.
  void declare(Node& body, std::span<Node> head = {}) {
    for (Node& part : head) {
      if (part.kind == Kind::keyword) used_.insert(part.text);
      visit(part, false);
    }
    visit(body, false);
    for (Node* block : blocks_) declare_inside(*block);
    body.parts.insert(body.parts.begin(), std::make_move_iterator(declarations_.begin()),
                      std::make_move_iterator(declarations_.end()));
  }

 private:
  using Kind = Node::Kind;

  /// The capture that is `node`, or that its filters are applied to. Null for any other node.
  static Node* capture_under(Node& node) {
    Node* operand = &node;
    while (operand->kind == Kind::filter) operand = operand->parts.data();
    return operand->kind == Kind::capture ? operand : nullptr;
  }

  void visit(Node& node, bool is_conditional) {
    switch (node.kind) {
      case Kind::name:
        used_.insert(node.text);
        break;
      case Kind::set:
        // Jinja does not count the arguments of a `set` block's filters as uses.
        if (capture_under(node.parts[1]) != nullptr) {
          blocks_.push_back(&node.parts[1]);
        } else {
          visit(node.parts[1], is_conditional);
        }
        visit_target(node.parts[0], is_conditional);
        break;
      case Kind::macro:
        note_assignment(node.text, is_conditional);
        blocks_.push_back(&node);
        break;
      case Kind::loop:
        visit(node.parts[1], is_conditional);
        blocks_.push_back(&node);
        break;
      case Kind::capture:
        break;
      default:
        for (Node& part : node.parts) {
          if (node.kind == Kind::sequence && capture_under(part) != nullptr) blocks_.push_back(&part);
          visit(part, is_conditional || node.kind == Kind::choice);
        }
    }
  }

  void visit_target(Node& target, bool is_conditional) {
    if (target.kind == Kind::name) return note_assignment(target.text, is_conditional);
    if (target.kind == Kind::attribute) return visit(target, is_conditional);
    for (Node& part : target.parts) visit_target(part, is_conditional);
  }

  void note_assignment(const std::string& name, bool is_conditional) {
    assigned_.insert(name);
    if (!used_.insert(name).second || is_conditional) return;
    for (const BlockNames* outer = enclosing_; outer != nullptr; outer = outer->enclosing_) {
      if (outer->used_.contains(name)) return;
    }
    declarations_.push_back({Kind::set, "", {{Kind::name, name}, {Kind::undefined, name}}});
  }

  /// A loop, a macro, or a capture with any filters.
  void declare_inside(Node& block) const {
    BlockNames inner(this);
    const std::span parts(block.parts);
    if (block.kind == Kind::loop) {
      inner.declare(parts[3], parts.first(1));
      BlockNames(this).declare(parts[4]);
    } else if (block.kind == Kind::macro) {
      inner.declare(parts.back(), parts.first(parts.size() - 1));
    } else {
      inner.declare(capture_under(block)->parts[0]);
      inner.refuse_reads_by_filters(block);
    }
  }

  /// Jinja evaluates the arguments of a block's filters inside the block, and the renderer outside it.
  void refuse_reads_by_filters(const Node& node) const {
    if (node.kind == Kind::capture) return;
    if (node.kind == Kind::name && assigned_.contains(node.text))
      throw Fault{"a filter that reads `" + excerpt(node.text) + "`, which its block sets, is not supported"};
    for (const Node& part : node.parts) refuse_reads_by_filters(part);
  }

  const BlockNames* enclosing_;
  std::set<std::string> used_;  ///< read or assigned
  std::set<std::string> assigned_;
  std::vector<Node*> blocks_;
  std::vector<Node> declarations_;
};

}  // namespace

void declare_locals(Node& tree) { BlockNames(nullptr).declare(tree); }

}  // namespace lockstep::jinja
