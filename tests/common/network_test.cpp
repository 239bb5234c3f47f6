#include <gmock/gmock.h>

#include "common/addresses.hpp"
#include "common/sockets.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep {
namespace {

TEST(Addresses, TheSharedOneIsInTheSubnetOfTheOtherHosts) {
  const std::vector<Interface> own{
      {"docker0", "172.17.0.1", 16}, {"admin", "192.168.9.1", 24}, {"ib0", "10.0.16.5", 20}};
  EXPECT_EQ(best_shared_address(own, std::vector<std::string>{"172.17.0.1", "10.0.31.7", "192.168.8.2"}),
            "10.0.16.5");
  EXPECT_EQ(best_shared_address(own, std::vector<std::string>{"172.17.0.1", "10.0.32.7"}), "192.168.9.1");
}

TEST(Addresses, AnUnknownInterfaceIsNamed) {
  const test::ScopedVariable name("GLOO_SOCKET_IFNAME", "absent0");
  EXPECT_THAT(test::input_error([] { chosen_interface_address(); }), ::testing::HasSubstr("names 'absent0'"));
}

TEST(Sockets, AReservedPortCanBeListenedOnOnce) {
  const BoundSocket reserved = reserve_port(loopback_address, 0);
  const auto first = try_to_listen_on(loopback_address, reserved.port);
  EXPECT_TRUE(first);
  EXPECT_FALSE(try_to_listen_on(loopback_address, reserved.port));
}

}  // namespace
}  // namespace lockstep
