#pragma once

#include <vector>

#include "common/run_folder.hpp"

namespace lockstep {

/// Where a run keeps its own report.
inline fs::path report_file(const RunFolder& folder) { return folder.root() / "report.html"; }

/// Replaces `output`, atomically, with one page that needs no network, about the runs and sweeps in the
/// folders. They may be running. An InputError if a folder holds neither, a Failure if the page cannot be
/// written.
void write_report(const std::vector<RunFolder>& folders, const fs::path& output);

}  // namespace lockstep
