lockstep_library(engine
  SOURCES best.cpp briefing.cpp callback_list.cpp checkpointer.cpp consistency_check.cpp evaluation.cpp
          memory_plan.cpp metrics_logger.cpp outcomes.cpp passes.cpp plan.cpp plan_summary.cpp precision.cpp
          process_setup.cpp replicas.cpp rescue.cpp row_losses.cpp run_card.cpp
          signals.cpp standby.cpp step.cpp step_passes.cpp time_limit.cpp timeline.cpp trainer.cpp training_run.cpp update.cpp
  PUBLIC lockstep::card lockstep::checkpoint lockstep::data lockstep::device lockstep::distributed lockstep::optim
         lockstep::telemetry lockstep::trackers
  PRIVATE Boost::headers nlohmann_json::nlohmann_json)
