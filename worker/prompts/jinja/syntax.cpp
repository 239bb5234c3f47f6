#include "worker/prompts/jinja/syntax.hpp"

#include <algorithm>
#include <utility>

#include "common/text.hpp"
#include "worker/prompts/jinja/scopes.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::jinja {
namespace {

constexpr int deepest_syntax = 200;
constexpr std::size_t longest_source = std::size_t{1} << 20;

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(tokenize(source)) {}

  /// Up to a tag that starts with one of `ends`, whose `{%` is taken; without any, up to the end.
  Node body(std::initializer_list<std::string_view> ends) {
    const Level level(depth_);
    Node sequence{Kind::sequence};
    while (peek().kind != Token::Kind::end || ends.size() > 0) {
      if (peek().kind == Token::Kind::data) {
        add(sequence, {Kind::string, next().text});
      } else if (accept("{{")) {
        add(sequence, tuple());
        expect("}}");
      } else {
        expect("{%");
        if (peek().kind == Token::Kind::name && is_one_of(peek().text, ends)) break;
        add(sequence, statement());
        expect("%}");
      }
    }
    return sequence;
  }

 private:
  using Kind = Node::Kind;
  using Words = std::initializer_list<std::string_view>;

  /// Bounds the parser's own recursion.
  struct Level {
    explicit Level(int& counter) : depth(counter) { require_shallow(++depth); }
    ~Level() { --depth; }
    int& depth;
  };

  static void require_shallow(int depth) {
    if (depth > deepest_syntax) throw Fault{"it is nested too deeply"};
  }
  static void add(Node& node, Node part) {
    node.height = std::max(node.height, part.height + 1);
    require_shallow(node.height);
    node.parts.push_back(std::move(part));
  }
  template <typename... Parts>
  static Node make(Kind kind, std::string text, Parts... parts) {
    Node node{kind, std::move(text)};
    (add(node, std::move(parts)), ...);
    return node;
  }

  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }
  const Token& next() { return tokens_[std::min(at_++, tokens_.size() - 1)]; }
  bool sees(Words words, std::size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::Kind::sign || token.kind == Token::Kind::name) &&
           is_one_of(token.text, words);
  }
  bool accept(std::string_view word) {
    if (!sees({word})) return false;
    ++at_;
    return true;
  }
  [[noreturn]] void unexpected() const {
    throw Fault{"`" + excerpt(peek().text) + "` is not expected there"};
  }
  void expect(std::string_view word) {
    if (!accept(word)) unexpected();
  }
  std::string name() {
    if (peek().kind != Token::Kind::name) unexpected();
    return next().text;
  }

  /// Reads items with commas between them, through `closing`.
  template <typename Read>
  void each_until(std::string_view closing, const Read& read) {
    while (!accept(closing)) {
      read();
      if (!sees({closing})) expect(",");
    }
  }

  Node block(Words ends) {
    expect("%}");
    return body(ends);
  }
  /// A body that no `break` can leave.
  Node closed_block(std::string_view end) {
    const bool outer = std::exchange(in_loop_, false);
    Node inner = block({end});
    in_loop_ = outer;
    expect(end);
    return inner;
  }

  Node statement() {
    const std::string tag = name();
    if (tag == "if") return condition();
    if (tag == "for") return loop();
    if (tag == "set") return assignment();
    if (tag == "macro") return macro();
    if (tag == "generation") return make(Kind::capture, "", closed_block("endgeneration"));
    if (tag == "filter") return filtered_block(filter({Kind::undefined}), "endfilter");
    if (tag != "break" && tag != "continue") throw Fault{"the tag `" + excerpt(tag) + "` is not supported"};
    if (!in_loop_) throw Fault{"`" + tag + "` is outside a loop"};
    return {Kind::jump, tag};
  }

  Node condition() {
    Node choice{Kind::choice};
    do {
      add(choice, tuple(false));
      add(choice, block({"elif", "else", "endif"}));
    } while (accept("elif"));
    add(choice, accept("else") ? block({"endif"}) : Node{Kind::sequence});
    expect("endif");
    return choice;
  }

  Node loop() {
    Node node = make(Kind::loop, "", targets());
    expect("in");
    add(node, tuple(false));
    add(node, accept("if") ? expression() : Node{Kind::undefined});
    if (sees({"recursive"})) throw Fault{"a `recursive` loop is not supported"};
    const bool outer = std::exchange(in_loop_, true);
    add(node, block({"else", "endfor"}));
    in_loop_ = outer;
    add(node, accept("else") ? block({"endfor"}) : Node{Kind::sequence});
    expect("endfor");
    return node;
  }

  Node target() {
    const Level level(depth_);
    if (accept("(")) {
      Node inner = targets();
      expect(")");
      return inner;
    }
    Node variable = primary();
    if (variable.kind != Kind::name) throw Fault{"only a name can be assigned to"};
    return accept(".") ? make(Kind::attribute, name(), std::move(variable)) : variable;
  }

  Node targets() {
    Node first = target();
    if (!sees({","})) return first;
    Node all = make(Kind::tuple, "", std::move(first));
    while (accept(",") && !sees({")"})) add(all, target());
    return all;
  }

  /// `chain` is a chain of filters on something undefined, whose place the block takes.
  Node filtered_block(Node chain, std::string_view end) {
    while (accept("|")) chain = filter(std::move(chain));
    Node capture = make(Kind::capture, "", closed_block(end));
    Node* operand = &chain;
    for (; operand->kind == Kind::filter; operand = operand->parts.data()) operand->height += capture.height;
    *operand = std::move(capture);
    return chain;
  }

  Node assignment() {
    Node node = make(Kind::set, "", targets());
    add(node, accept("=") ? tuple() : filtered_block({Kind::undefined}, "endset"));
    return node;
  }

  Node macro() {
    Node node{Kind::macro, name()};
    expect("(");
    each_until(")", [&] {
      std::string parameter = name();
      add(node, accept("=") ? make(Kind::keyword, parameter, expression()) : Node{Kind::name, parameter});
    });
    add(node, closed_block("endmacro"));
    return node;
  }

  /// An expression, or several with commas.
  Node tuple(bool takes_if = true) {
    const auto one = [&] { return takes_if ? expression() : disjunction(); };
    Node first = one();
    if (!sees({","})) return first;
    Node all = make(Kind::tuple, "", std::move(first));
    while (accept(",") && !sees({")", "}}", "%}"})) add(all, one());
    return all;
  }

  Node expression() {
    const Level level(depth_);
    Node node = disjunction();
    while (accept("if")) {
      Node test = disjunction();
      node = make(Kind::choice, "", std::move(test), std::move(node),
                  accept("else") ? expression() : Node{Kind::undefined});
    }
    return node;
  }

  Node chain(Words operators, Node (Parser::*operand)()) {
    Node node = (this->*operand)();
    while (sees(operators)) {
      const std::string& sign = next().text;
      node = make(Kind::binary, sign, std::move(node), (this->*operand)());
    }
    return node;
  }
  Node disjunction() { return chain({"or"}, &Parser::conjunction); }
  Node conjunction() { return chain({"and"}, &Parser::negation); }
  Node sum() { return chain({"+", "-"}, &Parser::concatenation); }
  Node concatenation() { return chain({"~"}, &Parser::product); }
  Node product() { return chain({"*", "/", "//", "%"}, &Parser::power); }
  Node power() { return chain({"**"}, &Parser::filtered); }

  Node negation() {
    if (!accept("not")) return comparison();
    const Level level(depth_);
    return make(Kind::unary, "not", negation());
  }

  Node comparison() {
    Node node = make(Kind::comparison, "", sum());
    while (sees({"==", "!=", "<", "<=", ">", ">=", "in"}) || (sees({"not"}) && sees({"in"}, 1))) {
      std::string sign = next().text;
      if (sign == "not") sign += " " + next().text;
      add(node, make(Kind::keyword, sign, sum()));
    }
    return node.parts.size() == 1 ? std::move(node.parts[0]) : std::move(node);
  }

  Node filtered() {
    Node node = signed_operand();
    while (sees({"|", "is", "("})) {
      const std::string& sign = next().text;
      if (sign == "|") {
        node = filter(std::move(node));
      } else {
        node = sign == "is" ? test(std::move(node)) : with_arguments(make(Kind::call, "", std::move(node)));
      }
    }
    return node;
  }

  Node signed_operand() {
    if (!sees({"-", "+"})) return postfixed(primary());
    const Level level(depth_);
    const std::string& sign = next().text;
    return make(Kind::unary, sign, signed_operand());
  }

  Node filter(Node operand) {
    Node node = make(Kind::filter, name(), std::move(operand));
    return accept("(") ? with_arguments(std::move(node)) : node;
  }

  Node test(Node operand) {
    const bool negated = accept("not");
    Node node = make(Kind::test, name(), std::move(operand));
    const bool starts_operand =
        sees({"[", "{"}) || (peek().kind != Token::Kind::sign && !sees({"else", "or", "and"}));
    if (accept("(")) {
      node = with_arguments(std::move(node));
    } else if (starts_operand) {
      add(node, postfixed(primary()));
    }
    return negated ? make(Kind::unary, "not", std::move(node)) : node;
  }

  /// After the opening bracket.
  Node with_arguments(Node node) {
    each_until(")", [&] {
      if (sees({"*", "**"})) {
        const std::string& stars = next().text;
        return add(node, make(Kind::unpacking, stars, expression()));
      }
      if (!sees({"="}, 1)) return add(node, expression());
      const std::string keyword = name();
      expect("=");
      add(node, make(Kind::keyword, keyword, expression()));
    });
    return node;
  }

  Node postfixed(Node node) {
    while (sees({".", "[", "("})) {
      const std::string& sign = next().text;
      if (sign == "(") {
        node = with_arguments(make(Kind::call, "", std::move(node)));
      } else if (sign == "[") {
        node = subscript(std::move(node));
      } else if (peek().kind == Token::Kind::number) {
        node = make(Kind::item, "", std::move(node), primary());
      } else {
        node = make(Kind::attribute, name(), std::move(node));
      }
    }
    return node;
  }

  Node subscript(Node owner) {
    const auto bound = [&] { return sees({":", "]"}) ? Node{Kind::constant, "none"} : expression(); };
    if (sees({"]"})) unexpected();
    Node node = make(Kind::item, "", std::move(owner), bound());
    if (accept(":")) {
      node.kind = Kind::slice;
      add(node, bound());
      add(node, accept(":") ? bound() : Node{Kind::constant, "none"});
    }
    expect("]");
    return node;
  }

  Node primary() {
    if (sees({"true", "True", "false", "False", "none", "None"}))
      return {Kind::constant, lowercase(next().text)};
    if (peek().kind == Token::Kind::name) return {Kind::name, next().text};
    if (peek().kind == Token::Kind::number) return {Kind::number, next().text};
    Node node{Kind::string};
    if (peek().kind == Token::Kind::string) {
      while (peek().kind == Token::Kind::string) node.text += next().text;
    } else if (accept("(")) {
      node = sees({")"}) ? Node{Kind::tuple} : tuple();
      expect(")");
    } else if (accept("[")) {
      node.kind = Kind::list;
      each_until("]", [&] { add(node, expression()); });
    } else {
      expect("{");
      node.kind = Kind::map;
      each_until("}", [&] {
        add(node, expression());
        expect(":");
        add(node, expression());
      });
    }
    return node;
  }

  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Node parse(std::string_view source) {
  if (source.size() > longest_source) throw Fault{"it is longer than 1 MiB"};
  if (!is_valid_utf8(source)) throw Fault{"it is not valid UTF-8"};
  Node tree = Parser(source).body({});
  declare_locals(tree);
  return tree;
}

}  // namespace lockstep::jinja
