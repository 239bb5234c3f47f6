#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "worker/prompts/tools.hpp"

// A chat's turns, as OpenAI's fine-tuning, TRL, Axolotl and LLaMA-Factory write them. Any fault is a
// table::BadRow.
namespace lockstep::prompts {

/// A list of {role, content}, as chat templates take it. A role is system, user, assistant or tool. An
/// assistant's turn may have `tool_calls`, as read_calls() gives them.
using Conversation = Json;

/// The keys under which a turn may have its reasoning.
inline constexpr std::array reasoning_keys{"reasoning_content", "reasoning", "thinking"};

Json turn(std::string_view role, std::string_view content);

/// From a cell of the format `messages` or `sharegpt`, without the `ignored` keys and those that are empty.
Conversation read_conversation(const std::string& cell, std::span<const std::string> ignored = {});

/// From a list of pairs, each of a user's turn and its answer.
Conversation read_history(const std::string& cell);

/// Whether a cell that should be text is a list of turns.
bool is_conversation(const std::string& cell);

/// False for an assistant's turn that a `weight` of 0, or the like, makes context only. `number` counts
/// from 1.
bool is_wanted(const Json& turn, std::size_t number);

/// Ends the message about a key that is refused.
inline constexpr std::string_view how_to_ignore = "to go without it, add it to the loader's ignore_fields";

}  // namespace lockstep::prompts
