#include "tests/support/test_hosts.hpp"

#include <sched.h>
#include <sys/mount.h>

#include <fstream>

#include "common/errors.hpp"

namespace lockstep::test {
namespace {

Words enter(const Job& holder) {
  return {"nsenter", "--target", std::to_string(holder.pid()), "--net", "--uts", "--mount"};
}

}  // namespace

std::optional<std::string> TestHosts::obstacle() {
  const Outcome outcome =
      Job("/",
          {"--net", "--uts", "--mount", "sh", "-c",
           "ip link add name br0 type bridge && ip link add name va type veth peer name vb"},
          {"unshare"})
          .wait();
  if (outcome.status == 0) return std::nullopt;
  return "test hosts need root, util-linux and iproute2: " + outcome.output;
}

const Job& TestHosts::hold_namespaces() {
  const Job& holder = holders_.emplace_back(
      "/", Words{"--net", "--uts", "--mount", "sh", "-c", "echo ready; exec sleep 3600"}, Words{"unshare"});
  if (!holder.prints("ready")) throw Failure("cannot make a test host: {}", holder.output());
  return holder;
}

void TestHosts::configure(const Job& holder, const std::string& commands) const {
  const Outcome outcome = Job(scratch_.path(), {"sh", "-ec", commands}, enter(holder)).wait();
  if (outcome.status != 0) throw Failure("cannot configure a test host: {}", outcome.output);
}

TestHosts::TestHosts(int count) {
  const Job& hub = hold_namespaces();
  configure(hub, "ip link add name br0 type bridge; ip link set br0 up");
  const std::string lookup = scratch_.write("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n");
  std::string shell = "#!/bin/sh\nwhile [ \"${1#-}\" != \"$1\" ]; do shift; done\ncase $1 in\n";
  for (int host = 0; host < count; ++host) {
    const Job& holder = hold_namespaces();
    std::string names = "127.0.0.1 localhost\n";
    for (int other = 0; other < count; ++other) {
      names += fmt::format("{} host{}\n", other == host ? "127.0.1.1" : fmt::format("10.77.0.{}", other + 1),
                           other);
    }
    configure(
        hub,
        fmt::format(
            "ip link add name port{0} type veth peer name eth0 netns {1}; ip link set port{0} master br0 up",
            host, holder.pid()));
    configure(
        holder,
        fmt::format("echo host{0} > /proc/sys/kernel/hostname; mount --bind {1} /etc/hosts; mount --bind {2} "
                    "/etc/nsswitch.conf\n"
                    "ip link add name docker0 type bridge; ip address add 172.17.0.1/16 dev docker0\n"
                    "ip address add 10.77.0.{3}/24 dev eth0\n"
                    "for name in lo docker0 eth0; do ip link set $name up; done",
                    host, scratch_.write(fmt::format("hosts-{}", host), names).string(), lookup, host + 1));
    shell += fmt::format("  host{}) target={};;\n", host, holder.pid());
  }
  // Like ssh, it passes on no variables but a few, and has the far end's shell read the command.
  shell +=
      "esac\nshift\nexec nsenter --target $target --net --uts --mount env -i PATH=/usr/bin:/bin "
      "HOME=\"$HOME\" ASAN_OPTIONS=\"$ASAN_OPTIONS\" "
      "TMPDIR=\"$TMPDIR\" TEST_JOB=\"$TEST_JOB\" sh -c \"$*\"\n";
  fs::permissions(scratch_.write("ssh", shell), fs::perms::owner_all);
}

Words TestHosts::on(int host, const fs::path& folder) const {
  return enter(*std::next(holders_.begin(), host + 1)) + Words{"env", "--chdir", folder};
}

void TestHosts::add_name(int host, const std::string& name) const {
  for (std::size_t each = 0; each + 1 < holders_.size(); ++each)
    File::append(scratch_ / fmt::format("hosts-{}", each))
        .write(fmt::format("10.77.0.{} {}\n", host + 1, name));
}

void TestHosts::set_cable(int host, bool plugged_in) const {
  // The link stays up, so the host's packets just vanish.
  configure(holders_.front(),
            fmt::format("ip link set port{} {}", host, plugged_in ? "master br0" : "nomaster"));
}

bool mount_small_disk(const fs::path& folder, std::size_t bytes) {
  fs::create_directories(folder);
  return ::unshare(CLONE_NEWNS) == 0 && ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         ::mount("tmpfs", folder.c_str(), "tmpfs", 0, fmt::format("size={}", bytes).c_str()) == 0;
}

void unmount(const fs::path& folder) { ::umount2(folder.c_str(), MNT_DETACH); }

void fill_disk(const fs::path& folder) {
  const std::string page(4096, 'x');
  for (std::ofstream ballast(folder / "ballast", std::ios::app); ballast;) ballast << page << std::flush;
}

}  // namespace lockstep::test
