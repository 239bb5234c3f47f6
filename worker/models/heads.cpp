#include "worker/models/heads.hpp"

namespace lockstep {

HeadLayers::HeadLayers(LayerFactory& factory, const HeadOptions& options)
    : input_dropout_(factory.dropout(options.input_dropout)),
      activation_(options.activation),
      dropout_(factory.dropout(options.dropout)) {
  const Architecture& a = factory.architecture();
  if (!options.dense.empty()) {
    dense_ = factory.linear({options.dense}, a.hidden_size, a.hidden_size,
                            {options.bias, a.init_std.head, Role::head});
  }
  if (!options.norm.empty()) norm_ = factory.norm(options.norm, Role::head);
}

at::Tensor HeadLayers::operator()(const at::Tensor& hidden, const Pass& pass) const {
  if (!dense_) return is_active(dropout_, pass) ? drop(hidden, dropout_, pass) : hidden;
  const at::Tensor x =
      pass.kernels->activate(dense_->product(drop(hidden, input_dropout_, pass), pass), activation_, {});
  return drop(norm_(x, pass), dropout_, pass);
}

VocabularyHead::VocabularyHead(LayerFactory& factory, const Transformer& body)
    : layers_(factory, factory.architecture().language_head),
      decoder_{body.words().table},
      trained_(body.words().trained) {
  const Architecture& a = factory.architecture();
  const WeightNames& names = a.names;
  if (a.ties_decoder) {
    factory.tie(decoder_.weight.parameter());
  } else {
    decoder_.weight = Weight(factory.parameter({names.decoder + ".weight"}, {a.vocab_size, a.hidden_size},
                                               factory.normal(a.init_std.head),
                                               a.is_decoder ? Role::vocabulary : Role::vocabulary_head));
    trained_ = factory.train_tokens(names.decoder, decoder_.weight);
  }
  if (!a.biases.decoder) return;
  std::string name = names.decoder + ".bias";
  std::vector<std::string> aliases;
  if (!names.tied_decoder_bias.empty()) {
    aliases.push_back(names.tied_decoder_bias + ".bias");
    if (a.ties_decoder) std::swap(name, aliases.front());
  }
  decoder_.bias = factory.parameter({name}, {a.vocab_size}, {}, Role::vocabulary_head, aliases);
  if (a.ties_decoder) factory.tie(decoder_.bias.values);
}

TokenScores VocabularyHead::score(const at::Tensor& hidden, const at::Tensor& targets,
                                  const Pass& pass) const {
  const at::Tensor x = layers_(hidden, pass);
  return trained_ ? trained_->score(x, targets, pass)
                  : vocabulary_loss(x, decoder_.weight, decoder_.bias, targets, pass);
}

at::Tensor VocabularyHead::logits(const at::Tensor& hidden, const Pass& pass) const {
  if (trained_) trained_->write_to_table();
  return decoder_(layers_(hidden, pass), pass).to(at::kFloat);
}

}  // namespace lockstep
