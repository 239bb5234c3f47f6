#include "worker/prompts/jinja_syntax.hpp"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "worker/text/utf8.hpp"

namespace lockstep::jinja {
namespace {

using Kind = Node::Kind;

/// Parsing and rendering recurse.
constexpr int deepest = 100;
constexpr std::size_t longest_source = std::size_t{1} << 20;

void check_depth(int depth) {
  if (depth > deepest) throw Fault{"it is nested more than " + std::to_string(deepest) + " deep"};
}

void append(Node& node, Node part) {
  node.height = std::max(node.height, part.height + 1);
  check_depth(node.height);
  node.parts.push_back(std::move(part));
}

template <typename... Parts>
Node make(Kind kind, std::string text, Parts... parts) {
  Node node{kind, std::move(text)};
  (append(node, std::move(parts)), ...);
  return node;
}

/// Recursive descent, with Jinja's precedence.
class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(tokenize(source)) {}

  Node whole() {
    Node node = sequence();
    if (next().kind != Token::Kind::end) refuse();
    return node;
  }

 private:
  class Level {
   public:
    explicit Level(int& depth) : depth_(depth) { check_depth(++depth_); }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --depth_; }

   private:
    int& depth_;
  };

  const Token& next() const { return tokens_[at_]; }
  [[noreturn]] void refuse() const { throw Fault{"`" + excerpt(next().text) + "` is not supported there"}; }
  bool sees(std::string_view word) const {
    return next().text == word && (next().kind == Token::Kind::name || next().kind == Token::Kind::sign);
  }
  bool accept(std::string_view word) {
    if (!sees(word)) return false;
    ++at_;
    return true;
  }
  void expect(std::string_view word) {
    if (!accept(word)) refuse();
  }
  std::string name() {
    if (next().kind != Token::Kind::name) refuse();
    return tokens_[at_++].text;
  }

  /// Stops after the `{%` of a tag that starts no statement.
  Node sequence() {
    const Level level(depth_);
    Node node{Kind::sequence};
    while (next().kind != Token::Kind::end) {
      if (next().kind == Token::Kind::data) {
        append(node, {Kind::string, tokens_[at_++].text});
      } else if (accept("{{")) {
        append(node, expression());
        expect("}}");
      } else {
        expect("{%");
        if (!sees("if") && !sees("for") && !sees("set") && !sees("generation")) break;
        append(node, statement(name()));
        expect("%}");
      }
    }
    return node;
  }

  Node body() {
    expect("%}");
    return sequence();
  }

  Node statement(const std::string& keyword) {
    Node node{Kind::sequence};
    if (keyword == "if") {
      node = branches();
    } else if (keyword == "generation") {
      node = body();
    } else {
      node = {keyword == "for" ? Kind::loop : Kind::set, name()};
      const bool unpacks = keyword == "for" && sees(",");
      while (unpacks && accept(",")) name();
      expect(keyword == "for" ? "in" : "=");
      Node value = keyword == "for" ? either() : expression();
      // Templates do so for tool calls, so it is a fault only if it is reached.
      append(node, unpacks ? make(Kind::operation, "for a, b", std::move(value)) : std::move(value));
      if (keyword == "set") return node;
      append(node, body());
    }
    expect("end" + keyword);
    return node;
  }

  Node branches() {
    const Level level(depth_);
    Node node = make(Kind::choice, "", either());
    append(node, body());
    if (accept("elif")) {
      append(node, branches());
    } else {
      append(node, accept("else") ? body() : Node{Kind::sequence});
    }
    return node;
  }

  Node expression() {
    const Level level(depth_);
    Node value = either();
    if (!accept("if")) return value;
    Node node = make(Kind::choice, "", either(), std::move(value));
    append(node, accept("else") ? expression() : Node{Kind::name});
    return node;
  }

  Node chain(std::initializer_list<std::string_view> signs, Node (Parser::*operand)()) {
    Node node = (this->*operand)();
    while (std::ranges::any_of(signs, [&](std::string_view sign) { return sees(sign); })) {
      node = make(Kind::operation, tokens_[at_++].text, std::move(node));
      append(node, (this->*operand)());
    }
    return node;
  }

  Node either() { return chain({"or"}, &Parser::both); }
  Node both() { return chain({"and"}, &Parser::negation); }
  Node negation() {
    if (!accept("not")) return comparison();
    const Level level(depth_);
    return make(Kind::operation, "not", negation());
  }
  Node comparison() {
    Node left = sum();
    const bool negated = accept("not");
    for (const char* sign : {"in", "==", "!=", "<", "<=", ">", ">="}) {
      if (accept(sign)) return negated_if(negated, make(Kind::operation, sign, std::move(left), sum()));
      if (negated) refuse();
    }
    return left;
  }
  Node sum() { return chain({"+", "-"}, &Parser::concatenation); }
  Node concatenation() { return chain({"~"}, &Parser::product); }
  Node product() { return chain({"%", "*"}, &Parser::filtered); }

  static Node negated_if(bool negated, Node node) {
    return negated ? make(Kind::operation, "not", std::move(node)) : std::move(node);
  }

  Node filtered() {
    Node node = accept("-") ? make(Kind::operation, "-", Node{Kind::number, "0"}, selection()) : selection();
    while (true) {
      if (accept("|")) {
        node = with_arguments(make(Kind::operation, "|" + name(), std::move(node)));
      } else if (accept("is")) {
        const bool negated = accept("not");
        node = negated_if(negated, with_arguments(make(Kind::operation, "is " + name(), std::move(node))));
      } else {
        return node;
      }
    }
  }

  Node selection() {
    Node node = primary();
    while (true) {
      if (accept(".")) {
        const std::string member = name();
        node = sees("(") ? with_arguments(make(Kind::operation, "." + member, std::move(node)))
                         : make(Kind::item, "", std::move(node), Node{Kind::string, member});
      } else if (accept("[")) {
        node = make(Kind::item, "", std::move(node), sees(":") ? Node{Kind::name, "none"} : expression());
        if (accept(":")) {
          node.kind = Kind::slice;
          append(node, sees("]") ? Node{Kind::name, "none"} : expression());
        }
        expect("]");
      } else {
        return node;
      }
    }
  }

  Node primary() {
    if (next().kind == Token::Kind::string) return {Kind::string, tokens_[at_++].text};
    if (next().kind == Token::Kind::number) return {Kind::number, tokens_[at_++].text};
    if (accept("[")) return with_items({Kind::list}, "]");
    if (accept("(")) {
      Node node = expression();
      expect(")");
      return node;
    }
    const std::string word = name();
    return sees("(") ? with_arguments({Kind::operation, word + "()"}) : Node{Kind::name, word};
  }

  Node with_arguments(Node node) { return accept("(") ? with_items(std::move(node), ")") : std::move(node); }

  /// A keyword argument becomes an operation `=`, which is a fault only if it is reached.
  Node with_items(Node node, std::string_view closing) {
    while (!accept(closing)) {
      Node item = expression();
      append(node, accept("=") ? make(Kind::operation, "=", expression()) : std::move(item));
      if (!sees(closing)) expect(",");
    }
    return node;
  }

  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace

Node parse(std::string_view source) {
  if (source.size() > longest_source) throw Fault{"it is longer than 1 MiB"};
  if (!is_valid_utf8(source)) throw Fault{"it is not valid UTF-8"};
  return Parser(source).whole();
}

}  // namespace lockstep::jinja
