#include "worker/table/columnar.hpp"

#include <dlfcn.h>

#include "worker/table/columnar_module.hpp"

namespace lockstep::table {

bool is_columnar(std::string_view first_bytes) {
  using namespace std::string_view_literals;
  // A text may start with "PAR1" too; in Parquet a page's header follows or, with no rows, the footer.
  return first_bytes.starts_with("PAR1\x15") || first_bytes.starts_with("ARROW1\0"sv) ||
         first_bytes.starts_with("\xFF\xFF\xFF\xFF");
}

#ifdef LOCKSTEP_ARROW_MODULE

std::unique_ptr<ColumnarFile> open_columnar(const fs::path& path) {
  // The module is never unloaded. One beside the program comes before the one in the build folder.
  static auto* const open = [&] {
    const fs::path built = LOCKSTEP_ARROW_MODULE;
    std::error_code ignored;
    const fs::path beside = fs::read_symlink("/proc/self/exe", ignored).replace_filename(built.filename());
    void* const module =
        ::dlopen((fs::exists(beside, ignored) ? beside : built).c_str(), RTLD_NOW | RTLD_LOCAL);
    void* const entry = module == nullptr ? nullptr : ::dlsym(module, "lockstep_open_columnar");
    if (entry == nullptr) {
      throw Failure("cannot read {} without {}, which comes with lockstep-worker and belongs in {}: {}",
                    path.string(), built.filename().string(), beside.parent_path().string(), ::dlerror());
    }
    return reinterpret_cast<decltype(&lockstep_open_columnar)>(entry);
  }();
  std::string first_bytes(8, '\0');
  File::open(path).read_at(0, first_bytes);
  const ColumnarFormat format = first_bytes.starts_with("PAR1")     ? ColumnarFormat::parquet
                                : first_bytes.starts_with("ARROW1") ? ColumnarFormat::arrow_file
                                                                    : ColumnarFormat::arrow_stream;
  return std::unique_ptr<ColumnarFile>(open(path, format));
}

#else

std::unique_ptr<ColumnarFile> open_columnar(const fs::path& path) {
  throw InputError(
      "{} is a Parquet or Arrow file, and this build has LOCKSTEP_WITH_ARROW=OFF; build with it on, or "
      "export the file as JSON Lines",
      path.string());
}

#endif

}  // namespace lockstep::table
