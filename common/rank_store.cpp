#include "common/rank_store.hpp"

#include <future>
#include <list>
#include <map>
#include <thread>

#include <boost/algorithm/hex.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>

#include "common/activity.hpp"
#include "common/link.hpp"
#include "common/log.hpp"
#include "common/text.hpp"

// A request is a line of words in hexadecimal, the verb first. Its answer is such a word, or `absent`.
namespace lockstep {
namespace {

using Values = std::map<std::string, std::string>;

constexpr const char* store_channel = "store";
constexpr const char* absent = "-";

std::string line_of_words(std::vector<std::string> words) {
  for (std::string& word : words) word = boost::algorithm::hex(word);
  return join(words, " ") + "\n";
}

std::optional<std::string> serve(Values& values, const std::vector<std::string>& words) {
  const std::string& verb = words.at(0);
  if (verb == "count") return std::to_string(values.size());
  const std::string& key = words.at(1);
  const auto found = values.find(key);
  std::optional<std::string> old = found == values.end() ? std::nullopt : std::optional(found->second);
  if (verb == "set") return values[key] = words.at(2);
  if (verb == "add")
    return values[key] = std::to_string(std::stoll(old.value_or("0")) + std::stoll(words.at(2)));
  if (verb == "exchange" && old.value_or("") == words.at(2)) return values[key] = words.at(3);
  if (verb == "erase") values.erase(key);
  return old;
}

}  // namespace

struct StoreServer::State {
  void answer(Link& link, std::string_view line) {
    try {
      std::vector<std::string> words = split(line, ' ');
      for (std::string& word : words) word = boost::algorithm::unhex(word);
      const std::optional<std::string> value = serve(values, words);
      link.send(value ? line_of_words({*value}) : fmt::format("{}\n", absent));
    } catch (const std::exception& error) {
      log::debug("the store got a broken request: {}", error.what());
      link.send(fmt::format("{}\n", absent));
    }
  }

  void greet(std::unique_ptr<Link> link, std::string_view line) {
    const auto place = links.insert(links.end(), std::move(link));
    (*place)->take_over({[this, place](std::string_view text) { answer(**place, text); },
                         [this, place](const std::string& /*reason*/) { links.erase(place); }});
    answer(**place, line);
  }

  EventLoop loop;
  Values values;
  std::list<std::unique_ptr<Link>> links;
  std::optional<Gate> gate;
  std::once_flag has_warned;
  std::jthread thread;
};

StoreServer::StoreServer(Descriptor listening, const Secret& secret) : state_(std::make_unique<State>()) {
  State& state = *state_;
  const auto warn = [&state](const std::string& address) {
    std::call_once(state.has_warned,
                   [&] { log::warning("refused a worker at {}, which has another secret", address); });
  };
  state.gate.emplace(state.loop, std::move(listening), secret, store_channel,
                     std::bind_front(&State::greet, &state), warn);
  state.thread = std::jthread([&state] {
    const auto keep_running = boost::asio::make_work_guard(state.loop);
    state.loop.run();
  });
}

StoreServer::~StoreServer() { state_->loop.stop(); }

void StoreServer::stop_listening() {
  std::promise<void> closed;
  boost::asio::post(state_->loop, [&] {
    state_->gate.reset();
    closed.set_value();
  });
  closed.get_future().wait();
}

StoreClient::StoreClient(const std::string& address, int port, const Secret& secret)
    : socket_(address, port, secret, store_channel, std::chrono::minutes(15)) {}

std::optional<std::string> StoreClient::ask(std::vector<std::string> words) {
  const std::scoped_lock lock(asking_);
  socket_.send(line_of_words(std::move(words)));
  std::optional<std::string> answer;
  for (++unanswered_; unanswered_ > 0; unanswered_ -= answer ? 1 : 0) {
    try {
      answer = socket_.receive(std::chrono::milliseconds(100));
    } catch (const Failure& failure) {
      throw LostPeer("lost rank 0: {}", failure.what());
    }
    if (!answer && activity::is_abandoned()) throw LostPeer("gave up waiting for rank 0");
  }
  return answer == absent ? std::nullopt : std::optional(boost::algorithm::unhex(answer.value_or("")));
}

void StoreClient::set(const std::string& key, const std::string& value) { ask({"set", key, value}); }

std::optional<std::string> StoreClient::find(const std::string& key) { return ask({"find", key}); }

std::int64_t StoreClient::add(const std::string& key, std::int64_t amount) {
  return std::stoll(ask({"add", key, std::to_string(amount)}).value());
}

std::optional<std::string> StoreClient::exchange(const std::string& key, const std::string& expected,
                                                 const std::string& value) {
  return ask({"exchange", key, expected, value});
}

bool StoreClient::erase(const std::string& key) { return ask({"erase", key}).has_value(); }

std::int64_t StoreClient::count() { return std::stoll(ask({"count"}).value()); }

bool StoreClient::is_served() {
  constexpr std::chrono::seconds patience{2};
  const std::unique_lock lock(asking_, patience);
  if (!lock) return false;
  try {
    socket_.send(line_of_words({"count"}));
    for (++unanswered_; unanswered_ > 0 && socket_.receive(patience);) --unanswered_;
    return unanswered_ == 0;
  } catch (const Failure&) {
    return false;
  }
}

}  // namespace lockstep
