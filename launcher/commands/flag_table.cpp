#include "launcher/commands/flag_table.hpp"

namespace lockstep::launcher {
namespace {

const std::vector<Command> all{Command::train, Command::eval, Command::run, Command::sweep, Command::doctor};
const std::vector<Command> ours{Command::train, Command::eval, Command::sweep, Command::doctor};
const std::vector<Command> every{Command::train,   Command::prepare, Command::eval,   Command::predict,
                                 Command::run,     Command::sweep,   Command::doctor, Command::init,
                                 Command::inspect, Command::status};
const std::vector<Command> run{Command::run};
const std::vector<Command> train{Command::train};
const std::vector<Command> sweep{Command::sweep};
const std::vector<Command> none;

}  // namespace

const std::vector<Flag>& torchrun_flags() {
  static const std::vector<Flag> flags{
      {"nproc-per-node", all, "N",
       "workers on this node: a number, cpu, gpu or auto (default: 1; to train, one per GPU)"},
      {"nnodes", all, "N|MIN:MAX", "nodes in the job; with a range, it goes on when one leaves or joins"},
      {"node-rank", all, "N", "this node's fixed place; node 0 hosts the job"},
      {"master-addr", all, "HOST", "node 0's name or address (default: 127.0.0.1)"},
      {"master-port", all, "PORT", "its port (default: 29500, or a free one for one node)"},
      {"rdzv-backend", all, "NAME", "static: by --node-rank; c10d: places are handed out on arrival"},
      {"rdzv-endpoint", all, "HOST[:PORT]", "where the nodes meet; the one that is HOST hosts (port: 29400)"},
      {"rdzv-id", all, "ID", "the job's id; a node with another is turned away"},
      {"rdzv-conf", all, "KEY=VALUE,...",
       "join_timeout, last_call_timeout, timeout, is_host, keep_alive_interval, keep_alive_max_attempt"},
      {"standalone", all, "", "one node on a free port, whatever the other flags say"},
      {"local-addr", all, "HOST", "this node's address, where the master's name does not tell"},
      {"max-restarts", all, "N", "restart all workers after a failure, this often (default: 0)"},
      {"shutdown-timeout", all, "SECONDS", "from the signal to stop until SIGKILL (default: 30)"},
      {"signals-to-handle", all, "SIG,...",
       "those that stop the job (default: SIGTERM,SIGINT,SIGHUP,SIGQUIT)"},
      {"monitor-interval", all, "SECONDS", "accepted; a worker's end is noticed at once"},
      {"start-method", all, "NAME", "accepted; as in torchrun, it does not apply to programs"},
      {"role", all, "NAME", "the workers' ROLE_NAME (default: default)"},
      {"tee", all, "STREAMS",
       "write to the log and, with a prefix, to the console: 0 nothing, 1 stdout, 2 stderr, 3 both; or by "
       "local rank, as in 0:1,1:2",
       't'},
      {"local-ranks-filter", all, "N,...", "only these local ranks write to the console"},
      {"log-line-prefix-template", all, "TEXT",
       "default: [${role_name}${local_rank}]: (also ${rank}, ${hostname})"},
      {"redirects", run, "STREAMS", "write to the log alone", 'r', "0"},
      {"log-dir", run, "FOLDER", "keep the logs and error files under this folder"},
      {"module", run, "", "PROGRAM is a Python module", 'm'},
      {"no-python", run, "", "execute PROGRAM directly, even if it ends in .py"},
      {"run-path", run, "", "PROGRAM is a Python script, whatever it ends in"},
      {"virtual-local-rank", run, "", "give each worker LOCAL_RANK=0 and one entry of CUDA_VISIBLE_DEVICES"},
      {"numa-binding", none, "MODE", "start the program under numactl"},
      {"logs-specs", none, "NAME", "it names a Python plug-in", 0, "default"},
      {"event-log-handler", none, "NAME", "it names a Python plug-in", 0, "null"},
      {"duplicate-stdout-filters", none, "TEXT", "search the logs of --tee with grep"},
      {"duplicate-stderr-filters", none, "TEXT", "search the logs of --tee with grep"},
      {"print-completion", none, "SHELL", "`make install` brings completion for bash"}};
  return flags;
}

const std::vector<Flag>& own_flags() {
  static const std::vector<Flag> flags{
      {"hang-timeout", all, "SECONDS",
       "end an attempt in which no rank makes progress for this long; 0: never (default: 1800; 120 for "
       "doctor, 0 for run)"},
      {"spawn", ours, "fork|mpi", "mpi starts the workers of all hosts through mpirun (default: fork)", 0,
       "fork"},
      {"host", ours, "HOST[:N],...", "the hosts for --spawn mpi, and their numbers of workers"},
      {"hostfile", ours, "FILE", "the same from a file of `HOST slots=N` lines"},
      {"output",
       {Command::predict, Command::sweep, Command::init},
       "PATH",
       "predict: a .csv, .tsv or .jsonl file; sweep: a folder (default: runs/sweep-NAME); init: the config "
       "(default: NAME.yaml, after the data)",
       'o'},
      {"overwrite",
       {Command::predict},
       "",
       "replace --output even if it is not an earlier output of predict"},
      {"config", sweep, "BASE", "the config that each trial changes and trains"},
      {"repeat", sweep, "N", "trials of each setting, for a median and a spread (default: 1)"},
      {"count", sweep, "N", "the most settings to try, in place of the file's run_cap"},
      {"seed", sweep, "N", "decides the draws of a random sweep (default: 0)"},
      {"warmup-steps", sweep, "N", "a throughput trial first skips at least this many steps (default: 10)"},
      {"warmup-seconds", sweep, "SECONDS", "and at least this long (default: 10)"},
      {"measure-seconds", sweep, "SECONDS", "it then counts whole steps for this long (default: 10)"},
      {"retry-failed", sweep, "", "run the trials again that are on record without a result"},
      {"worker",
       {Command::train, Command::prepare, Command::eval, Command::predict, Command::sweep, Command::doctor,
        Command::inspect},
       "PATH",
       "run this program in place of lockstep-worker"},
      {"resume", train, "CHECKPOINT",
       "continue from this checkpoint, with a changed rate or schedule if need be; newer ones are set aside"},
      {"debug", train, "", "become one worker, with anomaly detection and verbose logs, for use under gdb"},
      {"dry-run",
       {Command::train, Command::sweep},
       "",
       "print the resolved config, the batch split and a memory estimate, or a sweep's settings; train "
       "nothing, and write no run folder"},
      {"step", {Command::inspect}, "N", "the step, from 1"},
      {"replay",
       {Command::inspect},
       "",
       "first train forward to that very step, from the checkpoint before it"},
      {"json", {Command::status, Command::inspect}, "", "print one JSON object"},
      {"help", every, "", "print this text", 'h'}};
  return flags;
}

}  // namespace lockstep::launcher
