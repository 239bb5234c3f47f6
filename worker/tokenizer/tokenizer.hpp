#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/files.hpp"
#include "worker/tokenizer/encoding.hpp"

namespace lockstep {

/// How many tokens of two texts stay in `room`, as Tokenizer::encode() cuts a pair. The shorter text may keep
/// up to half, rounded down, and the longer has the rest; at equal lengths the first counts as the shorter.
std::pair<std::size_t, std::size_t> fit_pair(std::size_t first_length, std::size_t second_length,
                                             std::size_t room);

/// Runs a Hugging Face tokenizer as its files describe it.
class Tokenizer {
 public:
  /// The files of a model folder that make up its tokenizer; a folder has some of them.
  static std::span<const std::string> file_names();

  /// The files of the built-in `bytes` tokenizer, which has one token per byte of UTF-8: ids 0 to 3 are
  /// [PAD], [CLS], [SEP] and [MASK], and byte b is b + 4. Both texts of a pair are in segment 0.
  static FileSet bytes_files();

  /// Rewrites `files` so that this class and `transformers` both read them with these special tokens, as
  /// after add_special_tokens() there: a token that the vocabulary lacks gets the next free id, and no other
  /// id changes. A name is a role, such as "eos_token", with a token as JSON (a string, or an object with
  /// `content`), or "additional_special_tokens" with a list of them.
  static void set_special_tokens(FileSet& files, const std::map<std::string, std::string>& json_by_name);

  /// Writes the class that the tokenizer's own files imply into tokenizer_config.json, unless that names one,
  /// so that the config.json of whichever model it is saved with does not imply another.
  static void name_class(FileSet& files, const std::string& origin);

  /// Rewrites `files` so that AutoTokenizer gives this class's ids in `transformers` 4 and 5, beside the
  /// config.json in the set, and also without it if `stands_alone`. No id changes. Files that need no change,
  /// such as those that went through this before, stay as they are, and so do unreadable ones.
  static void make_portable(FileSet& files, const std::string& origin, bool stands_alone = false);

  /// Beside a Qwen2 model, `transformers` 5 replaces any class that tokenizer_config.json names by Qwen2's,
  /// but obeys config.json. This moves the generic class there. Beside a Phi model, it gives a byte-level
  /// tokenizer the name that llama.cpp looks for. `files` are portable, and about to be saved.
  static void protect_generic_class(FileSet& files);

  /// Makes a byte-level tokenizer start each text with a space, so that a word alone has the tokens that it
  /// has inside a text. Any other's files stay as they are.
  static void add_prefix_space(FileSet& files, const std::string& origin);

  /// Reads tokenizer.json, or else vocab.txt, or vocab.json with merges.txt, and the options in
  /// tokenizer_config.json. A config.json in the set tells the tokenizer's class if nothing else does. Other
  /// files are ignored. `origin`, a folder or a hub id, is for error messages.
  Tokenizer(const FileSet& files, const std::string& origin);
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  /// Encodes one or two texts in at most `max_length` tokens, cutting the longer first. `max_length` must
  /// exceed special_token_count(). A byte that is not UTF-8 counts as U+FFFD. Several threads may call this
  /// at once.
  Encoding encode(std::string_view first, std::optional<std::string_view> second,
                  std::int64_t max_length) const;

  /// The tokens of a whole text with nothing put around them, as with `add_special_tokens=False`.
  std::vector<std::int32_t> encode_plain(std::string_view text) const;

  /// Also sets `begins` to the byte offset in `text` at which each token begins. They never fall. A blank
  /// that is part of a token counts as its start, and a token that begins inside a character has that
  /// character's offset. It is slower.
  std::vector<std::int32_t> encode_plain(std::string_view text, std::vector<std::size_t>& begins) const;

  /// Encodes each word alone, as `is_split_into_words=True` does, and keeps the first tokens that fit in
  /// `max_length`. A word may have no token.
  WordEncoding encode_words(std::span<const std::string> words, std::int64_t max_length) const;

  /// The words of a text: what the pre-tokenizer cuts it into, cut further at white space and without it.
  std::vector<TextSpan> find_words(std::string_view text) const;

  /// Whether `transformers` takes words only once add_prefix_space() has changed the files.
  bool needs_prefix_space() const;

  /// Puts the special tokens around the tokens of one or two texts, and cuts nothing.
  Encoding wrap(std::span<const std::int32_t> first,
                std::optional<std::span<const std::int32_t>> second = std::nullopt) const;

  /// The text of `ids`, in valid UTF-8. Unused ids are left out, and special tokens too if `skip_special`.
  /// A decoder that is not supported is an InputError here, and nowhere else.
  std::string decode(std::span<const std::int32_t> ids, bool skip_special) const;

  /// A token as the vocabulary spells it (`##ing`, `Ġthe`, `[SEP]`), or nothing for an unused id.
  std::string token(std::int32_t id) const;

  /// The way back from token().
  std::optional<std::int32_t> id_of(std::string_view token) const;

  /// How many tokens encode() adds to a text or to a pair.
  std::int64_t special_token_count(bool pair) const;

  /// The largest id plus one.
  std::int64_t vocab_size() const;

  std::optional<std::int32_t> pad_id() const;
  std::optional<std::int32_t> bos_id() const;
  /// The separator stands in if the files name no eos_token, as those of BERT do not.
  std::optional<std::int32_t> eos_id() const;
  std::optional<std::int32_t> mask_id() const;
  std::optional<std::int32_t> sep_id() const;

  /// The text of each special token that the files name, by its role, such as "unk_token".
  const std::map<std::string, std::string>& special_tokens() const;

  /// The ids of those and of the listed special tokens, sorted: `all_special_ids` in `transformers`.
  const std::vector<std::int32_t>& special_ids() const;
  /// Also true of the tokens that only tokenizer.json calls special, such as Llama 3's <|eot_id|>.
  bool is_special(std::int32_t id) const {
    const std::span alone(&id, 1);
    return std::ranges::binary_search(special_ids(), id) || decode(alone, true) != decode(alone, false);
  }

  /// The Jinja text of chat_template.jinja, or else of tokenizer_config.json; empty if there is none.
  const std::string& chat_template() const;

  /// Whether a text that is too long loses its start, and not its end.
  bool truncates_left() const;

 private:
  struct Pipeline;
  std::unique_ptr<const Pipeline> pipeline_;
};

}  // namespace lockstep
