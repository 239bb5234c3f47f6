// Preloaded into a job to stand in for a slow disk and a slow network; see with_slow_io().
#include <dlfcn.h>
#include <sys/types.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

// Declared here, since the C library's header names the parameters differently from version to version.
extern "C" ssize_t readlink(const char* path, char* target, size_t size) noexcept;

namespace {

/// Checkpoints are written in a folder called .step-N.partial, and downloads to a file called N.incomplete.
void delay_if_named(int fd, const char* part) {
  std::array<char, 64> link{};
  std::array<char, 4096> path{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", fd);
  const char* setting = std::getenv("SLOW_IO_MILLISECONDS");
  if (readlink(link.data(), path.data(), path.size() - 1) < 0 || setting == nullptr) return;
  const long milliseconds = std::strtol(setting, nullptr, 10);
  const timespec pause{milliseconds / 1000, milliseconds % 1000 * 1'000'000};
  if (std::strstr(path.data(), part) != nullptr) ::nanosleep(&pause, nullptr);
}

}  // namespace

extern "C" ssize_t write(int fd, const void* bytes, size_t size) {
  static auto* const real = reinterpret_cast<decltype(write)*>(::dlsym(RTLD_NEXT, "write"));
  delay_if_named(fd, "/.step-");
  return real(fd, bytes, size);
}

extern "C" ssize_t pwrite(int fd, const void* bytes, size_t size, off_t offset) {
  static auto* const real = reinterpret_cast<decltype(pwrite)*>(::dlsym(RTLD_NEXT, "pwrite"));
  delay_if_named(fd, ".incomplete");
  return real(fd, bytes, size, offset);
}
