lockstep_library(tasks
  SOURCES card_facts.cpp class_weights.cpp inputs.cpp language_modelling.cpp model_source.cpp open_model.cpp predictor.cpp
          ranking_scores.cpp registry.cpp storage.cpp workload.cpp
          causal_lm/fields.cpp causal_lm/generation.cpp causal_lm/predictor.cpp causal_lm/rows.cpp causal_lm/task.cpp
          classification/objective.cpp classification/predictor.cpp classification/scores.cpp classification/task.cpp
          classification/reranker.cpp
          contrastive/contrast.cpp contrastive/dataset.cpp contrastive/embedding_model.cpp contrastive/fields.cpp
          contrastive/matches.cpp contrastive/objective.cpp contrastive/predictor.cpp contrastive/retrieval.cpp
          contrastive/rows.cpp contrastive/task.cpp contrastive/text_rules.cpp
          dpo/objective.cpp dpo/references.cpp dpo/rows.cpp dpo/task.cpp
          mlm/task.cpp
          reweight/objective.cpp reweight/task.cpp
          token_classification/objective.cpp token_classification/predictor.cpp token_classification/rows.cpp
          token_classification/tags.cpp token_classification/task.cpp
          user_module/objective.cpp user_module/workload.cpp
  PUBLIC lockstep::engine lockstep::models lockstep::tokenizer
  PRIVATE lockstep::sources Boost::headers nlohmann_json::nlohmann_json)
